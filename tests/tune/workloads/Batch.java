/** Makes a fixed amount of garbage, and prints how many collections that took. */
public class Batch {
    static volatile Object sink;

    public static void main(String[] args) {
        for (int i = 0; i < 200_000; i++) sink = new byte[1000];
        long collections = 0;
        for (var collector : java.lang.management.ManagementFactory.getGarbageCollectorMXBeans()) {
            collections += collector.getCollectionCount();
        }
        System.out.println(collections + " collections");
    }
}
