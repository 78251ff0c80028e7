import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;

/**
 * Relay THREADS: for each line of input, runs so many threads one after another, each of which allocates 4 MB.
 * Prints the bytes that they allocated, by the JVM's count.
 */
public class Relay implements Runnable {
    static volatile Object kept;
    long bytes;

    public void run() {
        for (int index = 0; index < 4096; index++) {
            kept = new byte[1008];
        }
        com.sun.management.ThreadMXBean threads = (com.sun.management.ThreadMXBean) ManagementFactory.getThreadMXBean();
        bytes += threads.getThreadAllocatedBytes(Thread.currentThread().getId());
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (System.out.println("ready"); input.readLine() != null; System.out.println("ready")) {
            Relay relay = new Relay();
            for (int left = Integer.parseInt(arguments[0]); left > 0; left--) {
                Thread thread = new Thread(relay);
                thread.start();
                thread.join();
            }
            System.out.println(relay.bytes);
        }
    }
}
