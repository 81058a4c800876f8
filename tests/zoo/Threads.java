import java.util.concurrent.LinkedBlockingQueue;

/** A thread that makes the collector run many times a second. With `queue`, it hands its results to another thread. */
public class Threads {
    static volatile byte[] garbage;

    public static void main(String[] arguments) {
        var results = new LinkedBlockingQueue<Integer>();
        new Thread(() -> {
            try {
                while (true) results.take();
            } catch (InterruptedException ended) {}
        }).start();
        while (true) {
            for (int round = 0; round < 20_000; round++) garbage = new byte[64];
            for (long until = System.nanoTime() + 5_000_000; System.nanoTime() < until; ) {}
            if (arguments[0].equals("queue")) results.add(1);
        }
    }
}
