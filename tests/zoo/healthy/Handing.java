import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.util.concurrent.ArrayBlockingQueue;
import org.apache.catalina.startup.Tomcat;

/** A long request that logs each piece of its work through a queue, as Logback's AsyncAppender does. */
public class Handing {
    static volatile long total;

    static void price() {
        long sum = total;
        for (long round = 0; round < 24_000_000; round++) sum = sum * 6364136223846793005L + (sum >>> 7) + 1;
        total = sum;
    }

    public static void main(String[] arguments) throws Exception {
        var lines = new ArrayBlockingQueue<String>(256);
        Tomcat tomcat = new Tomcat();
        tomcat.setBaseDir("/tmp");
        tomcat.getConnector().setPort(8080);
        Tomcat.addServlet(tomcat.addContext("", null), "shop", new HttpServlet() {
            protected void doGet(HttpServletRequest request, HttpServletResponse response) throws java.io.IOException {
                for (int item = 0; request.getRequestURI().equals("/reprice"); item++) {
                    price();
                    lines.offer("repriced " + item);
                }
                response.getOutputStream().write(new byte[200]);
            }
        }).addMapping("/*");
        tomcat.start();
        while (true) System.out.println(lines.take());
    }
}
