package io.bulkhead;

import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;

/** The library's own threads. The pools bound them, and a bound here would let parents starve their children. */
final class Tasks {
  private static final ExecutorService THREADS = Executors.newCachedThreadPool(task -> thread("bulkhead-task", task));

  private Tasks() {}

  static Thread thread(String name, Runnable task) {
    Thread thread = new Thread(task, name);
    thread.setDaemon(true);
    return thread;
  }

  static <T> CompletableFuture<T> start(Callable<T> task) {
    Callable<T> carried = Lease.carry(task);
    CompletableFuture<T> result = new CompletableFuture<>();
    AtomicBoolean hasEnded = new AtomicBoolean();
    Future<?> running = THREADS.submit(() -> {
      try {
        T value = carried.call();
        hasEnded.set(true);
        result.complete(value);
      } catch (Throwable thrown) {
        hasEnded.set(true);
        result.completeExceptionally(thrown);
      }
    });
    // Whoever completes it first, as cancel and orTimeout do, no longer waits for the task.
    result.whenComplete((value, thrown) -> running.cancel(!hasEnded.get()));
    return result;
  }
}
