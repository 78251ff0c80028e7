import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;

/**
 * Allocate MEGABYTES PHASES: for each line of input, allocates that much: three quarters as byte[] in most(),
 * and one quarter as long[] in rest(). With PHASES above zero, most() has that many phases at full speed, and
 * rest() as many in which it computes between allocations. Prints the bytes allocated, by the JVM's count.
 */
public class Allocate {
    static volatile Object kept;
    static long state = 1;

    static void most(long count) {
        for (long index = 0; index < count; index++) {
            kept = new byte[1008]; // most
        }
    }

    static void rest(long count, int steps) {
        for (long index = 0; index < count; index++) {
            kept = new long[126]; // rest
            for (int step = 0; step < steps; step++) {
                state = state * state + step;
            }
        }
    }

    static long allocated() {
        com.sun.management.ThreadMXBean threads = (com.sun.management.ThreadMXBean) ManagementFactory.getThreadMXBean();
        return threads.getThreadAllocatedBytes(Thread.currentThread().getId());
    }

    public static void main(String[] arguments) throws Exception {
        long arrays = Long.parseLong(arguments[0]) * 1024;
        int phases = Integer.parseInt(arguments[1]);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        java.util.Random random = new java.util.Random(1);
        for (long before = allocated(); ; before = allocated()) {
            System.out.println("ready");
            if (input.readLine() == null) {
                return;
            }
            for (long done = 0, quarter; done < arrays; done += 4 * quarter) {
                quarter = phases > 0 ? arrays / 4 / phases : 1 + random.nextInt(40);
                most(3 * quarter);
                rest(quarter, phases > 0 ? 6000 : 0);
            }
            System.out.println(allocated() - before);
        }
    }
}
