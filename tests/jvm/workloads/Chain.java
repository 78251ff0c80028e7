import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Random;
import java.util.function.IntConsumer;

/** Chain SECONDS: for each line of input, spins for that long: three quarters below most(), one below rest(). */
public class Chain {
    static final IntConsumer LAMBDA = steps -> most(steps);
    static volatile int left;

    static void spin(int steps) {
        left = steps;
        while (--left > 0) {} // the hot line
    }

    static void leaf(int steps) {
        spin(steps);
    }

    static void most(int steps) {
        leaf(3 * steps);
    }

    static void rest(int steps) {
        leaf(steps);
    }

    static void both(int steps) {
        LAMBDA.accept(steps);
        rest(steps);
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        Random random = new Random(1);
        for (int round = 0; round < 50_000; round++) {
            both(2);
        }
        while (true) {
            System.out.println("ready");
            if (input.readLine() == null) {
                return;
            }
            long end = System.nanoTime() + (long) (Double.parseDouble(arguments[0]) * 1e9);
            while (System.nanoTime() < end) {
                both(2000 + random.nextInt(4000));
            }
        }
    }
}
