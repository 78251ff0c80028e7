import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;

/** Hiccups COUNT: allocates until so many collections have run, and asks for a full one now and then. */
public class Hiccups {
    private static final int ARRAYS_BETWEEN_COUNTS = 16;
    private static final int FULL_COLLECTIONS = 5;
    static volatile Object latest;

    public static void main(String[] args) {
        long wanted = Long.parseLong(args[0]);
        for (int part = 1; part <= FULL_COLLECTIONS; part++) {
            while (collections() < wanted * part / FULL_COLLECTIONS) {
                litter();
            }
            System.gc();
        }
    }

    private static void litter() {
        for (int array = 0; array < ARRAYS_BETWEEN_COUNTS; array++) {
            latest = new byte[32 * 1024];
        }
    }

    private static long collections() {
        long all = 0;
        for (GarbageCollectorMXBean collector : ManagementFactory.getGarbageCollectorMXBeans()) {
            all += collector.getCollectionCount();
        }
        return all;
    }
}
