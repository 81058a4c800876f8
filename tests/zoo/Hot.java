// Endless loops and long computations. With a second argument it serves, and /start runs the first in a thread.
import com.sun.net.httpserver.HttpServer;
import java.math.BigInteger;
import java.net.InetSocketAddress;
import java.util.concurrent.ConcurrentLinkedQueue;

public class Hot {
    static class Node { Node next; }

    static volatile long total;
    static volatile boolean isReady;

    static void follow() {
        Node at = new Node();
        at.next = new Node();
        at.next.next = at;
        while (at.next != null) at = at.next;
    }

    static void pollQueue() {
        ConcurrentLinkedQueue<String> jobs = new ConcurrentLinkedQueue<>();
        while (jobs.poll() == null) {}
    }

    static void validateEmail() {
        "a".repeat(64).matches("((a+)+)+\\1@");
    }

    static void count() {
        while (total >= 0) total++;
    }

    static void orbit() {
        double x = 1, speed = 0;
        for (double time = 0; time < 1e12; time += 1e-3) x += (speed -= x * 1e-3) * 1e-3;
        total = (long) x;
    }

    static void factor() {
        BigInteger number = BigInteger.ONE.shiftLeft(127).subtract(BigInteger.ONE), divisor = BigInteger.TEN;
        while (number.mod(divisor).signum() != 0) divisor = divisor.add(BigInteger.ONE);
    }

    static void spinWait() {
        while (!isReady) Thread.onSpinWait();
    }

    static void run(String name) {
        switch (name) {
            case "follow": follow(); break;
            case "pollQueue": pollQueue(); break;
            case "validateEmail": validateEmail(); break;
            case "count": count(); break;
            case "orbit": orbit(); break;
            case "factor": factor(); break;
            case "spinWait": spinWait(); break;
        }
    }

    public static void main(String[] arguments) throws Exception {
        if (arguments.length == 1) run(arguments[0]);
        HttpServer server = HttpServer.create(new InetSocketAddress(Integer.parseInt(arguments[1])), 64);
        server.createContext("/", exchange -> {
            if (exchange.getRequestURI().getPath().equals("/start")) new Thread(() -> run(arguments[0])).start();
            exchange.sendResponseHeaders(200, 2);
            exchange.getResponseBody().write("ok".getBytes());
            exchange.close();
        });
        server.start();
    }
}
