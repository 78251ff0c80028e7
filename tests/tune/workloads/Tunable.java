import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.lang.reflect.Field;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Does one kind of work for ever. For each line of input it prints what new maps and lists really look like, its
 * knobs, and how much it has done. The file `score` holds a number that rises with each of those.
 */
public class Tunable {
    static final int CONSTANT = 5;
    static int stride = 1;
    static int deferral = 1;
    static int patience = 1;
    static long ballast = 0;
    static float share = 0.5f;
    static double weight = 0.1;
    int perObject;

    static final List<Object> kept = new ArrayList<>();
    static final Integer[] KEYS = new Integer[45];
    static volatile long operations;
    static volatile Object sink;
    static long noise = 1;

    static void fillMap() {
        Map<Integer, Integer> map = new HashMap<>();
        for (Integer key : KEYS) map.put(key, key);
        sink = map;
    }

    static void fill(int steps) {
        for (int i = 0; i < steps; i++) noise = noise * 31 + i;
    }

    static void scan(int steps) {
        for (int i = 0; i < steps; i++) noise = noise * 37 + i;
    }

    static void serve(int steps) {
        for (int i = 0; i < steps; i++) noise = noise * 41 + i;
    }

    /** Each knob makes `fill` quicker. `deferral` leaves more than that to `scan`, and `patience` waits instead. */
    static void request() throws Exception {
        fill(400_000 / (stride * deferral * patience));
        scan(100_000 * deferral);
        serve(100_000);
        if (patience > 1) Thread.sleep(patience);
    }

    static void hoard() throws Exception {
        sink = new byte[100_000];
        if (ballast > 0) kept.add(new byte[(int) ballast]);
        Thread.sleep(1);
    }

    static void work(String kind) throws Exception {
        for (; ; operations++) {
            switch (kind) {
                case "maps": for (int i = 0; i < 100; i++) fillMap(); break;
                case "requests": request(); break;
                default: hoard();
            }
        }
    }

    static Object inside(Object object, String name) throws Exception {
        Field field = object.getClass().getDeclaredField(name);
        field.setAccessible(true);
        return field.get(object);
    }

    static int slots(Object object, String name) throws Exception {
        return ((Object[]) inside(object, name)).length;
    }

    /** A new map's slots, load factor and threshold, a new list's slots, then the knobs. */
    static Number[] look() throws Exception {
        Map<Integer, Integer> map = new HashMap<>();
        List<Integer> list = new ArrayList<>();
        map.put(1, 1);
        list.add(1);
        String ratio = ManagementFactory.getPlatformMXBean(com.sun.management.HotSpotDiagnosticMXBean.class)
            .getVMOption("MinHeapFreeRatio").getValue();
        return new Number[] {
            slots(map, "table"), (Float) inside(map, "loadFactor"), (Integer) inside(map, "threshold"),
            slots(list, "elementData"), stride, deferral, patience, ballast, share, weight, Integer.valueOf(ratio),
        };
    }

    static void publishScore(Path directory) throws Exception {
        for (; ; Thread.sleep(20)) {
            Number[] seen = look();
            double score = 1 / seen[1].doubleValue() + seen[0].doubleValue();
            for (int i = 3; i < seen.length; i++) score += seen[i].doubleValue();
            Files.writeString(directory.resolve("draft"), score + "\n");
            Files.move(directory.resolve("draft"), directory.resolve("score"), StandardCopyOption.ATOMIC_MOVE);
        }
    }

    /** Whatever has been done to them, maps and lists must keep what they are given. */
    static void check() {
        Map<Integer, Integer> map = new HashMap<>();
        List<Integer> list = new ArrayList<>();
        for (int i = 0; i < 5000; i++) {
            map.put(i * 7919, i);
            list.add(i);
        }
        for (int i : list) if (map.remove(i * 7919) != i) throw new AssertionError(i);
        if (!map.isEmpty()) throw new AssertionError();
    }

    /** Writes an ArrayList whose first array has 12 slots, as another vendor's might. */
    static void forge(Path directory) throws Exception {
        byte[] code = Object.class.getResourceAsStream("/java/util/ArrayList.class").readAllBytes();
        for (int i = 0; i + 3 < code.length; i++) {
            if (code[i] == 0x10 && code[i + 1] == 10 && code[i + 2] == 0x1b && code[i + 3] == (byte) 0xb8) code[i + 1] = 12;
        }
        Files.write(Files.createDirectories(directory.resolve("java/util")).resolve("ArrayList.class"), code);
    }

    interface Task {
        void run() throws Exception;
    }

    static void background(Task task) {
        Thread thread = new Thread(() -> {
            try {
                task.run();
            } catch (Throwable failure) {
                failure.printStackTrace();
                Runtime.getRuntime().halt(1);
            }
        });
        thread.setDaemon(true);
        thread.start();
    }

    public static void main(String[] args) throws Exception {
        Path directory = Path.of(args[1]);
        if (args[0].equals("forge")) {
            forge(directory);
            return;
        }
        for (int i = 0; i < KEYS.length; i++) KEYS[i] = i * 1_000_003;
        for (int i = 0; args[0].equals("cache") && i < 100_000; i++) kept.add(new HashMap<>(Map.of(1, 1)));
        if (!args[0].equals("maps") && !args[0].equals("requests")) {
            background(() -> publishScore(directory));
            while (!Files.exists(directory.resolve("score"))) Thread.sleep(5);
        }
        background(() -> work(args[0]));
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (System.out.println("ready"); input.readLine() != null; System.out.println("ready")) {
            check();
            for (Number number : look()) System.out.println(number);
            System.out.println(operations + "\n" + System.nanoTime());
        }
    }
}
