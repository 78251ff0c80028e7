import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;

/** Garbage SECONDS: for each line of input, allocates for that long, with one System.gc() and one thread dump. */
public class Garbage {
    static final Object[] KEPT = new Object[40_000];

    static void allocate(double seconds) {
        long end = System.nanoTime() + (long) (seconds * 1e9);
        for (int next = 0; System.nanoTime() < end; ) {
            for (int index = 0; index < 1000; index++) {
                KEPT[next++ % KEPT.length] = new byte[200 + index % 400];
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        double seconds = Double.parseDouble(arguments[0]);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        while (true) {
            System.out.println("ready");
            if (input.readLine() == null) {
                return;
            }
            // While no cycle runs, since JDK 11 would make one stop of this and a pause.
            ManagementFactory.getThreadMXBean().dumpAllThreads(false, false);
            allocate(seconds / 2);
            System.gc();
            allocate(seconds / 2);
        }
    }
}
