import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.Method;
import java.security.MessageDigest;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.function.IntUnaryOperator;
import java.util.zip.Adler32;
import java.util.zip.Deflater;

/** Medley SECONDS DEPTH: for each line of input, runs every kind of frame for that long, below DEPTH calls. */
public class Medley {
    abstract static class Shape {
        abstract int corners(int seed);
    }

    static final Shape[] SHAPES = {
        new Shape() { int corners(int seed) { return seed + 3; } },
        new Shape() { int corners(int seed) { return seed ^ 4; } },
        new Shape() { int corners(int seed) { return seed * 5; } },
    };
    static final IntUnaryOperator[] LAMBDAS = {x -> x + 1, x -> x * 3, x -> x ^ 7};
    static final byte[] BYTES = new byte[4096];
    static final Object[] KEPT = new Object[20_000];
    static final Deflater DEFLATER = new Deflater();
    static int sink;

    static int fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    }

    static void dispatch() {
        for (int index = 0; index < 300; index++) {
            sink += SHAPES[index % 3].corners(index) + LAMBDAS[index % 3].applyAsInt(index);
        }
    }

    static void allocate() {
        Map<String, int[]> map = new HashMap<>();
        for (int index = 0; index < 40; index++) {
            map.put("key" + index, new int[index * 8]);
        }
        KEPT[(sink++ & 0xffffff) % 2000] = map;
        System.arraycopy(KEPT, 0, KEPT, 2000, 2000);
    }

    static void intrinsics() throws Exception {
        sink += MessageDigest.getInstance("SHA-256").digest(Arrays.copyOf(BYTES, 512))[0];
        for (int index = 0; index < 50; index++) {
            sink += (int) (Math.sin(index + sink) + Math.pow(1.1, index) + System.nanoTime());
        }
    }

    static void callNative() {
        DEFLATER.reset();
        DEFLATER.setInput(BYTES, 0, 256);
        DEFLATER.finish();
        sink += DEFLATER.deflate(new byte[256]);
        new Adler32().update(BYTES);
    }

    static synchronized void fail(int depth) {
        if (depth == 0) {
            throw new IllegalStateException();
        }
        fail(depth - 1);
    }

    static void work(long end) throws Exception {
        Method reflected = Medley.class.getDeclaredMethod("dispatch");
        for (int round = 0; System.nanoTime() < end; round++) {
            sink += fibonacci(15);
            reflected.invoke(null);
            allocate();
            intrinsics();
            if (round % 4 == 0) {
                callNative();
                try {
                    fail(3);
                } catch (IllegalStateException expected) {
                    sink++;
                }
            }
        }
    }

    /** The VM runs an initialiser, so the stack goes from Java to the VM and back. */
    static class Initialised {
        static long end;

        static class Late {
            static {
                try {
                    work(end);
                } catch (Exception unexpected) {
                    throw new AssertionError(unexpected);
                }
            }
        }
    }

    static void descend(int depth, long nanoseconds) throws Exception {
        if (depth > 0) {
            descend(depth - 1, nanoseconds);
        } else if (nanoseconds > 0) {
            Initialised.end = System.nanoTime() + nanoseconds / 4;
            new Initialised.Late();
            work(Initialised.end + nanoseconds * 3 / 4);
        }
    }

    public static void main(String[] arguments) throws Exception {
        long nanoseconds = (long) (Double.parseDouble(arguments[0]) * 1e9);
        int depth = Integer.parseInt(arguments[1]);
        // Has the descent compiled, for a way that it will not go; so its frames are deoptimised on the stack.
        for (int round = 0; round < 2000; round++) {
            descend(depth, 0);
        }
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        while (true) {
            System.out.println("ready");
            if (input.readLine() == null) {
                return;
            }
            descend(depth, nanoseconds);
        }
    }
}
