import com.sun.management.OperatingSystemMXBean;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;

/**
 * Steady SECONDS BYTES: computes and allocates, 30 frames deep, about that many bytes in each second of CPU time.
 * For each line of input it runs, then prints the nanoseconds for each block: by the clock, and of CPU time.
 */
public class Steady {
    static final Object[] KEPT = new Object[1000];
    static final int BLOCK_BYTES = 256;
    static long state = 1;

    static void compute(int steps) {
        long value = state;
        for (int step = 0; step < steps; step++) {
            value = value * value + step;
        }
        state = value;
    }

    static void batch(int depth, int steps) {
        if (depth > 0) {
            batch(depth - 1, steps);
            return;
        }
        for (int index = 0; index < KEPT.length; index++) {
            KEPT[index] = new byte[BLOCK_BYTES - 16];
            compute(steps);
        }
    }

    public static void main(String[] arguments) throws Exception {
        OperatingSystemMXBean system = (OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        // A step is a multiplication and an addition, which take little over a nanosecond.
        int steps = (int) (BLOCK_BYTES * 0.75e9 / Double.parseDouble(arguments[1]));
        while (true) {
            System.out.println("ready");
            if (input.readLine() == null) {
                return;
            }
            long start = System.nanoTime(), startCpu = system.getProcessCpuTime();
            double items = 0;
            for (; System.nanoTime() - start < Double.parseDouble(arguments[0]) * 1e9; items += KEPT.length) {
                batch(30, steps);
            }
            System.out.println((System.nanoTime() - start) / items);
            System.out.println((system.getProcessCpuTime() - startCpu) / items);
        }
    }
}
