import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.concurrent.locks.LockSupport;

/**
 * Service SECONDS BLOCKS KEPT: for each line of input, serves 500 requests a second for that long. Each goes down
 * one of 512 call paths about 30 frames deep, and allocates that many blocks, of which the last KEPT stay alive.
 */
public class Service {
    static final long SPACING_NS = 2_000_000;
    static Object[] kept;
    static int blocks, next, state = 1;

    static void store() {
        for (int index = 0; index < blocks; index++) {
            kept[next++ % kept.length] = new byte[240];
        }
    }

    static void compute() {
        int value = state;
        for (int step = 0; step < 300_000; step++) {
            value = value * value + step;
        }
        state = value;
    }

    static void route(int path, int depth) {
        if (depth == 0) {
            store();
            compute();
        } else if (depth > 9 || (path >> depth & 1) == 0) {
            left(path, depth - 1);
        } else {
            right(path, depth - 1);
        }
    }

    static void left(int path, int depth) {
        route(path, depth);
    }

    static void right(int path, int depth) {
        route(path, depth);
    }

    static void serve(double seconds) {
        long start = System.nanoTime();
        for (int request = 0; request < seconds * 1e9 / SPACING_NS; request++) {
            LockSupport.parkNanos(start + request * SPACING_NS - System.nanoTime());
            route(request * 2, 14);
        }
    }

    public static void main(String[] arguments) throws Exception {
        blocks = Integer.parseInt(arguments[1]);
        kept = new Object[Integer.parseInt(arguments[2])];
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        while (true) {
            System.out.println("ready");
            if (input.readLine() == null) {
                return;
            }
            Thread server = new Thread(() -> serve(Double.parseDouble(arguments[0])), "request-server-main");
            server.start();
            server.join();
        }
    }
}
