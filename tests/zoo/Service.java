// A service as people deploy one: Tomcat on 8080, gRPC on 9090, and a telemetry exporter. A path or a method names the
// work to do.
import io.grpc.MethodDescriptor;
import io.grpc.ServerBuilder;
import io.grpc.ServerServiceDefinition;
import io.grpc.stub.ServerCalls;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.io.InputStream;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;
import org.apache.catalina.startup.Tomcat;

public class Service {
    static class Node { Node next; }

    interface Step { void run() throws Exception; }

    static final HttpClient CLIENT = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
    static volatile long total;
    static volatile Object garbage;

    static void compute(long millis) {
        long state = total;
        for (long round = 0; round < millis * 400_000; round++) state = state * 6364136223846793005L + (state >>> 7) + 1;
        total = state;
    }

    static void post(String body) throws Exception {
        var request = HttpRequest.newBuilder(URI.create("http://" + System.getenv("BROKERS") + ":4318"));
        CLIENT.send(request.POST(HttpRequest.BodyPublishers.ofString(body)).build(), HttpResponse.BodyHandlers.discarding());
    }

    static void follow() {
        Node at = new Node();
        at.next = new Node();
        at.next.next = at;
        while (at.next != null) at = at.next;
    }

    static void repeat(Step step) {
        try {
            while (true) step.run();
        } catch (Exception error) {
            throw new RuntimeException(error);
        }
    }

    static void inBackground(Step step) {
        new Thread(() -> repeat(step)).start();
    }

    static void work(String name) {
        switch (name) {
            case "heavy" -> compute(40);
            case "slow" -> compute(250);
            case "loop" -> compute(1_000_000_000);
            case "regex" -> "a".repeat(64).matches("((a+)+)+\\1@");
            case "allocate" -> repeat(() -> garbage = "order " + total++);
            case "log" -> repeat(() -> System.out.println("error: try again"));
            case "batch" -> repeat(() -> { compute(500); post("one more"); });
            case "cycle" -> inBackground(Service::follow);
            case "solve" -> inBackground(() -> compute(1000));
            case "export" -> inBackground(() -> { compute(250); System.out.println("exported"); });
            case "poll" -> inBackground(() -> { for (int i = 0; i < 300; i++) Thread.yield(); LockSupport.parkNanos(1000); });
            case "backlog" -> {
                ArrayBlockingQueue<Integer> jobs = new ArrayBlockingQueue<>(64), results = new ArrayBlockingQueue<>(64);
                inBackground(() -> jobs.put(500));
                inBackground(() -> { compute(jobs.take()); results.put(1); });
                inBackground(() -> post("done " + results.take()));
            }
            default -> garbage = new byte[200_000];
        }
    }

    static class Empty implements MethodDescriptor.Marshaller<String> {
        public InputStream stream(String value) { return InputStream.nullInputStream(); }
        public String parse(InputStream stream) { return ""; }
    }

    static void serveRpc() throws IOException {
        var service = ServerServiceDefinition.builder("zoo.Work");
        for (String name : new String[] {"ok", "heavy", "slow", "loop"}) {
            var method = MethodDescriptor.newBuilder(new Empty(), new Empty()).setType(MethodDescriptor.MethodType.UNARY);
            service.addMethod(method.setFullMethodName("zoo.Work/" + name).build(), ServerCalls.asyncUnaryCall((request, answer) -> {
                work(name);
                answer.onNext("");
                answer.onCompleted();
            }));
        }
        ServerBuilder.forPort(9090).executor(Executors.newFixedThreadPool(4)).addService(service.build()).build().start();
    }

    public static void main(String[] arguments) throws Exception {
        if (arguments.length > 0) serveRpc();
        Tomcat tomcat = new Tomcat();
        tomcat.setBaseDir("/tmp");
        tomcat.getConnector().setPort(8080);
        Tomcat.addServlet(tomcat.addContext("", null), "work", new HttpServlet() {
            protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
                work(request.getRequestURI().substring(1));
                response.getOutputStream().write(new byte[2000]);
            }
        }).addMapping("/*");
        tomcat.start();
        repeat(() -> { post("span ".repeat(400)); Thread.sleep(5000); });
    }
}
