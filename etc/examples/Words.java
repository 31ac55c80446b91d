import static java.nio.charset.StandardCharsets.UTF_8;

import io.bulkhead.Bulkhead;
import io.bulkhead.BulkheadException;
import io.bulkhead.Options;
import io.bulkhead.Result;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Collectors;

/**
 * Has the workers of words.py capitalise each word, under a lease that stands for the whole request.
 *
 * <pre>java -cp bulkhead.jar:/usr/share/java/gson.jar Words.java WORD...</pre>
 */
final class Words {
  public static void main(String[] arguments) {
    List<byte[]> words = Arrays.stream(arguments).map(word -> word.getBytes(UTF_8)).toList();
    Options options = Options.NONE.deadline(Duration.ofSeconds(10));
    try {
      List<Result> results = Bulkhead.withLease("catalog", () -> Bulkhead.map("words", words, options));
      System.out.println(results.stream().map(Result::text).collect(Collectors.joining(" ")));
    } catch (BulkheadException error) {
      System.err.println(error.getMessage());
      System.exit(1);
    }
  }
}
