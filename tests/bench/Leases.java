import static java.nio.charset.StandardCharsets.US_ASCII;

import io.bulkhead.Bulkhead;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.SocketChannel;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;

/** The Java half of services.py and features.py. It answers each line of stdin with the seconds that it took. */
final class Leases {
  public static void main(String[] arguments) throws Exception {
    BufferedReader orders = new BufferedReader(new InputStreamReader(System.in, US_ASCII));
    for (String order = orders.readLine(); order != null; order = orders.readLine()) {
      String[] words = order.split(" ");
      long start = System.nanoTime();
      if (words[0].equals("lease")) {
        takeLeases(Integer.parseInt(words[1]));
      } else if (words[0].equals("redis")) {
        takeSemaphores(Integer.parseInt(words[1]), words[2], words[3]);
      } else if (words[0].equals("hold")) {
        for (int round = 0; round < 100; round++) {
          holdLeases(Integer.parseInt(words[1]));
        }
      } else if (words[0].equals("map")) {
        Bulkhead.map("main", Collections.nCopies(Integer.parseInt(words[1]), new byte[Integer.parseInt(words[2])]));
      } else {
        runParents(List.of(words).subList(1, words.length));
      }
      System.out.println((System.nanoTime() - start) / 1e9);
    }
  }

  private static void takeLeases(int count) {
    for (int taken = 0; taken < count; taken++) {
      Bulkhead.lease("main").close();
    }
  }

  private static void holdLeases(int count) {
    if (count > 0) {
      Bulkhead.withLease("held", () -> {
        holdLeases(count - 1);
        return null;
      });
    }
  }

  /** Debian has no Redis client for Java. This does the least that one could: a write and a read for each command. */
  private static void takeSemaphores(int count, String socket, String script) throws IOException {
    ByteBuffer reply = ByteBuffer.allocate(256);
    try (SocketChannel redis = SocketChannel.open(UnixDomainSocketAddress.of(socket))) {
      for (int taken = 0; taken < count; taken++) {
        String holder = Integer.toString(taken);
        command(redis, reply, "EVALSHA", script, "1", "main", holder);
        command(redis, reply, "ZREM", "main", holder);
      }
    }
  }

  private static void command(SocketChannel redis, ByteBuffer reply, String... words) throws IOException {
    StringBuilder request = new StringBuilder("*").append(words.length).append("\r\n");
    for (String word : words) {
      request.append('$').append(word.length()).append("\r\n").append(word).append("\r\n");
    }
    redis.write(ByteBuffer.wrap(request.toString().getBytes(US_ASCII)));
    if (redis.read(reply.clear()) != ":1\r\n".length() || reply.get(1) != '1') {
      throw new IOException("Redis refused " + words[0]);
    }
  }

  /** All parents hold a slot before any fans out ten tasks, each of so many milliseconds. */
  private static void runParents(List<String> lengths) {
    CountDownLatch allHold = new CountDownLatch(lengths.size());
    List<Callable<Object>> parents = new ArrayList<>();
    for (String length : lengths) {
      Callable<Object> task = () -> {
        Thread.sleep(Long.parseLong(length));
        return null;
      };
      parents.add(() -> {
        allHold.countDown();
        allHold.await();
        return runAll(Collections.nCopies(10, task));
      });
    }
    runAll(parents);
  }

  private static Object runAll(List<Callable<Object>> tasks) {
    return CompletableFuture
        .allOf(tasks.stream().map(task -> Bulkhead.submit("main", task)).toArray(CompletableFuture[] ::new))
        .join();
  }
}
