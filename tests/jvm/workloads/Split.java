import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Random;

/** Split SECONDS: for each line of input, spends three quarters of that time in most() and one in rest(). */
public class Split {
    static long state = 1;

    static void most(int steps) {
        for (int step = 0; step < steps; step++) {
            state = state * state + step;
        }
    }

    static void rest(int steps) {
        for (int step = 0; step < steps; step++) {
            state = state * state + step;
        }
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        Random random = new Random(1);
        while (true) {
            System.out.println("ready");
            if (input.readLine() == null) {
                return;
            }
            long end = System.nanoTime() + (long) (Double.parseDouble(arguments[0]) * 1e9);
            while (System.nanoTime() < end) {
                int steps = 20_000 + random.nextInt(40_000);
                most(3 * steps);
                rest(steps);
            }
        }
    }
}
