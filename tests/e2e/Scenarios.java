import static java.nio.charset.StandardCharsets.UTF_8;

import io.bulkhead.BadInput;
import io.bulkhead.Bulkhead;
import io.bulkhead.BulkheadException;
import io.bulkhead.Lease;
import io.bulkhead.Options;
import io.bulkhead.Result;
import java.io.IOException;
import java.io.PrintStream;
import java.lang.reflect.Field;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.FutureTask;
import java.util.concurrent.Semaphore;

/** The Java half of test_java_library.py. The argument names a method, and the test checks what that prints. */
final class Scenarios {
  private static final Options BRIEFLY = Options.NONE.queueTimeout(Duration.ZERO);

  public static void main(String[] arguments) throws ReflectiveOperationException {
    Scenarios.class.getDeclaredMethod(arguments[0]).invoke(null);
  }

  static void worker() throws IOException {
    PrintStream kept = System.out;
    kept.println("printed at the start");
    Bulkhead.serve(input -> {
      String text = new String(input, UTF_8);
      System.out.println("printed by the handler");
      kept.println("printed by a logger");
      if (text.equals("raise")) {
        throw new IOException("lost in " + Bulkhead.callId().getAsLong());
      }
      if (text.equals("bad")) {
        throw new BadInput("not a picture");
      }
      if (text.equals("child")) {
        ProcessBuilder child = new ProcessBuilder("sh", "-ec", "echo a child read $(wc -c) bytes");
        return bytes(Integer.toString(child.inheritIO().start().waitFor()));
      }
      if (text.equals("hang")) {
        new CountDownLatch(1).await();
      }
      return text.equals("pid") ? bytes(Long.toString(ProcessHandle.current().pid())) : input;
    });
  }

  static void echoWorker() throws IOException {
    Bulkhead.serve(input -> {
      new ProcessBuilder("sh", "-c", "echo printed by a child; cat").inheritIO().start().waitFor();
      return input;
    });
  }

  static void limit() {
    Semaphore room = new Semaphore(3);
    System.out.println(fanOut(60, "three", () -> {
      boolean hadRoom = room.tryAcquire();
      Thread.yield();
      room.release();
      return hadRoom ? 1 : 0;
    }));
  }

  static void failures() {
    for (Exception thrown : List.of(new IOException("down"), new BadInput("wrong"), new InterruptedException("stop"))) {
      report(() -> Bulkhead.withLease("one", () -> { throw thrown; }));
    }
    Lease lease = Bulkhead.lease("one");
    lease.fail();
    Thread.currentThread().interrupt();
    lease.close();
    lease.close();
  }

  static void errors() {
    report(() -> Bulkhead.lease("full"));
    report(() -> Bulkhead.lease("one", BRIEFLY));
    report(() -> Bulkhead.lease("nowhere"));
    report(() -> Bulkhead.lease("one", Options.NONE.deadline(Duration.ofSeconds(1))));
    report(() -> Options.NONE.timeout(Duration.ofSeconds(-1)));
    report(() -> Bulkhead.map("work", Collections.nCopies(10_001, new byte[0])));
    report(() -> Bulkhead.call("work", null));
  }

  static void nesting() throws Exception {
    System.out.println(fanOut(3, "one", () -> fanOut(5, "one", () -> Bulkhead.withLease("one", () -> 1))));
    Bulkhead.withLease("one", () -> {
      report(() -> onNewThread(Bulkhead.carry(() -> Bulkhead.withLease("one", () -> "carried"))));
      report(() -> onNewThread(() -> Bulkhead.lease("one", BRIEFLY)));
      return null;
    });
    report(() -> Bulkhead.withLease("work", () -> Bulkhead.callAsync("work", bytes("called")).join().text()));
  }

  static void cancelling() throws IOException {
    CompletableFuture<Integer> holder = Bulkhead.submit("one", () -> {
      new CountDownLatch(1).await();
      return 0;
    });
    waitForTest();
    CompletableFuture<Integer> waiter = Bulkhead.submit("one", () -> 0);
    waitForTest();
    waiter.cancel(true);
    waitForTest();
    holder.cancel(true);
    waitForTest();
  }

  static void holding() throws IOException {
    try (Lease outer = Bulkhead.lease("three"); Lease inner = Bulkhead.lease("one")) {
      System.out.println(outer.id() + " " + inner.id());
      waitForTest();
    }
    System.out.println("released");
    waitForTest();
  }

  static void resuming() throws Exception {
    Field isResumed = Lease.class.getDeclaredField("isResumed");
    isResumed.setAccessible(true);
    try (Lease outer = Bulkhead.lease("three"); Lease inner = Bulkhead.lease("one")) {
      System.out.println("held");
      waitForTest();
      while (!isResumed.getBoolean(outer) || !isResumed.getBoolean(inner)) {
        Thread.sleep(10);
      }
      System.out.println(inner.id());
      waitForTest();
    }
  }

  static void waiting() {
    report(() -> Bulkhead.withLease("one", () -> "granted"));
  }

  static void calls() {
    byte[] large = new byte[(24 << 20) + 1];
    new Random(1).nextBytes(large);
    List<byte[]> inputs = List.of(new byte[0], bytes("\u00e9\n\0"), large, Arrays.copyOf(large, 7000));
    Object[] outputs = Bulkhead.mapAsync("work", inputs).join().stream().map(Result::output).toArray();
    System.out.println(Arrays.deepEquals(outputs, inputs.toArray()));

    String pid = Bulkhead.call("work", bytes("pid")).text();
    report(() -> Bulkhead.call("work", bytes("raise")));
    try {
      Bulkhead.map("work", List.of(bytes("good"), bytes("bad")));
    } catch (BulkheadException.Failed failed) {
      System.out.println(failed.exitCode() + " " + failed.callId().isPresent() + " " + failed.results().get(0).text());
    }
    System.out.println(pid.equals(Bulkhead.call("work", bytes("pid")).text()));
    report(() -> Bulkhead.call("work", bytes("hang"), Options.NONE.timeout(Duration.ofMillis(100))));
    report(() -> Bulkhead.call("backed", bytes("any")).isDegraded());
  }

  static void callsOverRestarts() throws IOException {
    for (String input : List.of("first", "second", "hang")) {
      report(() -> Bulkhead.call("work", bytes(input)).text());
      waitForTest();
    }
  }

  static void brieflyOnCue() throws IOException {
    do {
      report(() -> Bulkhead.withLease("one", BRIEFLY, () -> "granted"));
    } while (System.in.read() >= 0);
  }

  private static int fanOut(int count, String pool, Callable<Integer> task) {
    List<CompletableFuture<Integer>> tasks = new ArrayList<>();
    while (tasks.size() < count) {
      tasks.add(Bulkhead.submit(pool, task));
    }
    return tasks.stream().mapToInt(CompletableFuture::join).sum();
  }

  private static Object onNewThread(Callable<Object> task) throws Exception {
    FutureTask<Object> result = new FutureTask<>(task);
    new Thread(result).start();
    return result.get();
  }

  private static void report(Callable<Object> action) {
    try {
      System.out.println(action.call());
    } catch (Exception error) {
      System.out.println(error.getClass().getSimpleName() + ": " + error.getMessage());
    }
  }

  private static void waitForTest() throws IOException {
    System.in.read();
  }

  private static byte[] bytes(String text) {
    return text.getBytes(UTF_8);
  }
}
