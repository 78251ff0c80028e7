import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.HashMap;
import java.util.Map;
import java.util.Random;

/** For each line of input, churns a map for some collections, and prints a sum of what it held. */
public class Digest {
    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (System.out.println("ready"); input.readLine() != null; System.out.println("ready")) {
            Random random = new Random(1);
            Map<Integer, String> map = new HashMap<>();
            long sum = 0;
            for (int step = 0; step < 1500000; step++) {
                String old = map.put(random.nextInt(5000), "value " + step);
                sum = (sum * 31 + (old == null ? 0 : old.hashCode())) % 1000000007;
            }
            System.out.println(sum);
        }
    }
}
