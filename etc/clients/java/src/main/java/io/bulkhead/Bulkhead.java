package io.bulkhead;

import java.io.IOException;
import java.util.List;
import java.util.OptionalLong;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;

/**
 * Leases, calls and workers for the bulkhead daemon. All methods may be used from any thread.
 *
 * <pre>{@code
 * Receipt receipt = Bulkhead.withLease("payments", () -> charge(card));
 * List<Result> thumbs = Bulkhead.map("thumbnails", images, Options.NONE.deadline(Duration.ofSeconds(1)));
 * Bulkhead.serve(Thumbnails::resize);
 * }</pre>
 *
 * <p>A pool of null is the daemon's default pool. The property {@code bulkhead.socket} or the variable {@code
 * BULKHEAD_SOCKET} names another daemon than the usual. A request that fails throws a {@link BulkheadException}.
 */
public final class Bulkhead {
  /** What a worker does for each call. */
  @FunctionalInterface
  public interface Handler {
    byte[] answer(byte[] input) throws Exception;
  }

  /** Work that is done under a lease. */
  @FunctionalInterface
  public interface Work<T, E extends Exception> {
    T run() throws E;
  }

  private Bulkhead() {}

  public static Lease lease(String pool) {
    return lease(pool, Options.NONE);
  }

  /**
   * Holds one of the pool's slots, for try-with-resources. Until it is closed, it lends that slot to the leases and
   * calls of this thread. It cannot see an exception: call {@link Lease#fail}, or use {@link #withLease}.
   */
  public static Lease lease(String pool, Options options) {
    return Lease.acquire(pool, options);
  }

  public static <T, E extends Exception> T withLease(String pool, Work<T, E> work) throws E {
    return withLease(pool, Options.NONE, work);
  }

  /** Does the work under a lease. An exception counts as a failure, unless it is {@link BadInput} or an interrupt. */
  public static <T, E extends Exception> T withLease(String pool, Options options, Work<T, E> work) throws E {
    try (Lease lease = lease(pool, options)) {
      try {
        return work.run();
      } catch (Throwable thrown) {
        lease.endWith(thrown);
        throw thrown;
      }
    }
  }

  public static <T> CompletableFuture<T> submit(String pool, Callable<T> task) {
    return submit(pool, Options.NONE, task);
  }

  /** As {@link #withLease}, on another thread and inside this thread's lease. Cancelling interrupts it. */
  public static <T> CompletableFuture<T> submit(String pool, Options options, Callable<T> task) {
    return Tasks.start(() -> withLease(pool, options, task::call));
  }

  /** Lets a task run inside this thread's lease on an executor of your own. The holder will wait for it. */
  public static <T> Callable<T> carry(Callable<T> task) {
    return Lease.carry(task);
  }

  public static Result call(String pool, byte[] input) {
    return call(pool, input, Options.NONE);
  }

  /** Hands the input to one of the pool's workers, at most once. It must not change meanwhile. */
  public static Result call(String pool, byte[] input, Options options) {
    return Calls.call(pool, input, options);
  }

  public static CompletableFuture<Result> callAsync(String pool, byte[] input) {
    return callAsync(pool, input, Options.NONE);
  }

  /** As {@link #call}. Cancelling drops the request. */
  public static CompletableFuture<Result> callAsync(String pool, byte[] input, Options options) {
    return Tasks.start(() -> call(pool, input, options));
  }

  public static List<Result> map(String pool, List<byte[]> inputs) {
    return map(pool, inputs, Options.NONE);
  }

  /**
   * Spreads the inputs over the pool's workers as one request, and returns their results in order. If any has no
   * output, it throws the first one's exception, whose {@link BulkheadException#results} has what became of each.
   */
  public static List<Result> map(String pool, List<byte[]> inputs, Options options) {
    return Calls.map(pool, inputs, options);
  }

  public static CompletableFuture<List<Result>> mapAsync(String pool, List<byte[]> inputs) {
    return mapAsync(pool, inputs, Options.NONE);
  }

  /** As {@link #map}. Cancelling drops the request. */
  public static CompletableFuture<List<Result>> mapAsync(String pool, List<byte[]> inputs, Options options) {
    return Tasks.start(() -> map(pool, inputs, options));
  }

  /**
   * Answers each call with the handler, and returns when the daemon retires this worker. An exception fails that call
   * alone. What the worker or its children print goes to the daemon's log, and their stdin is empty.
   */
  public static void serve(Handler handler) throws IOException {
    Worker.serve(handler);
  }

  /** In a worker, the id of the call that it is answering. The caller's error and the daemon's log show the same. */
  public static OptionalLong callId() {
    return Worker.callId();
  }
}
