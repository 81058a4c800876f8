import java.util.concurrent.LinkedBlockingQueue;

/** A thread that keeps the collector busy. With `queue`, it hands its results to another thread. */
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
            for (int round = 0; round < 200_000; round++) garbage = new byte[64];
            if (arguments[0].equals("queue")) results.add(1);
        }
    }
}
