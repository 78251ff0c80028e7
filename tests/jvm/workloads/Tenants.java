import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.function.LongConsumer;

/** Tenants COUNT: for each line of input, runs classes Busy0, Busy1... and loads an idle one in the place of each. */
public class Tenants extends ClassLoader {
    public static class Model implements LongConsumer {
        volatile int steps;

        public void accept(long end) {
            while (System.nanoTime() < end) {
                for (steps = 0; steps < 10_000; steps++) {}
            }
        }
    }

    /** A copy of the model, in a loader of its own. The name must be as long as the model's. */
    static Class<?> load(String name) throws Exception {
        byte[] model = Files.readAllBytes(Paths.get(Tenants.class.getResource("Tenants$Model.class").toURI()));
        String text = new String(model, StandardCharsets.ISO_8859_1).replace("Tenants$Model", "Tenants$" + name);
        return new Tenants().defineClass(null, text.getBytes(StandardCharsets.ISO_8859_1), 0, model.length);
    }

    static void run(String name) throws Exception {
        ((LongConsumer) load(name).getConstructor().newInstance()).accept(System.nanoTime() + 230_000_000);
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        while (true) {
            System.out.println("ready");
            if (input.readLine() == null) {
                return;
            }
            for (int index = 0; index < Integer.parseInt(arguments[0]); index++) {
                run("Busy" + index);
                System.gc();
                System.gc();
                load("Idle" + index);
                Thread.sleep(60);
                System.gc();
                System.gc();
            }
        }
    }
}
