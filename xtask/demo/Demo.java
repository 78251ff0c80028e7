import java.util.ArrayDeque;
import java.util.Collections;
import java.util.Deque;
import java.util.HashMap;
import java.util.Map;
import java.util.Random;

/** Counts the words of made-up documents for three seconds, and leaves plenty of garbage. */
public class Demo {
    private static final long RUN_NANOS = 3_000_000_000L;
    private static final int WORDS_PER_DOCUMENT = 5_000;
    private static final int DOCUMENTS_KEPT = 100;
    private static final String[] SYLLABLES = {"ka", "lo", "mi", "ne", "pu", "ra", "si", "to", "vu", "ze"};

    public static void main(String[] args) {
        Random random = new Random(1);
        // Live objects are what a collection spends its time on.
        Deque<Map<String, Integer>> recent = new ArrayDeque<>();
        int documents = 0;
        for (long start = System.nanoTime(); System.nanoTime() - start < RUN_NANOS; documents++) {
            recent.addLast(countWords(writeDocument(random)));
            if (recent.size() > DOCUMENTS_KEPT) {
                recent.removeFirst();
            }
        }
        String commonest = Collections.max(recent.getLast().entrySet(), Map.Entry.comparingByValue()).getKey();
        System.out.printf("demo: read %d documents; the last one's commonest word is %s%n", documents, commonest);
    }

    private static String writeDocument(Random random) {
        StringBuilder text = new StringBuilder();
        for (int word = 0; word < WORDS_PER_DOCUMENT; word++) {
            for (int left = 1 + random.nextInt(4); left > 0; left--) {
                text.append(SYLLABLES[random.nextInt(SYLLABLES.length)]);
            }
            text.append(' ');
        }
        return text.toString();
    }

    private static Map<String, Integer> countWords(String document) {
        Map<String, Integer> counts = new HashMap<>();
        for (String word : document.split(" ")) {
            counts.merge(word, 1, Integer::sum);
        }
        return counts;
    }
}
