import java.io.BufferedReader;
import java.io.InputStreamReader;

/** Holdup: for each line of input, calls System.gc() three times while a thread is in a loop with no safepoint. */
public class Holdup {
    static volatile long state = 1;
    static volatile boolean isSpinning;

    static long spin(int steps) {
        long value = state;
        for (int step = 0; step < steps; step++) {
            value = value * value + step;
        }
        return value;
    }

    static void tidyUp() {
        System.gc(); // explicit
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (int call = 0; call < 50_000; call++) {
            state = spin(100);
        }
        while (true) {
            System.out.println("ready");
            if (input.readLine() == null) {
                return;
            }
            for (int round = 0; round < 3; round++) {
                isSpinning = false;
                Thread spinner = new Thread(() -> {
                    isSpinning = true;
                    state = spin(300_000_000);
                }, "spinner");
                spinner.start();
                while (!isSpinning) {
                    Thread.sleep(1);
                }
                Thread.sleep(20);
                tidyUp();
                spinner.join();
            }
        }
    }
}
