package io.bulkhead;

import com.google.gson.JsonObject;
import io.bulkhead.Connection.Broken;
import io.bulkhead.Connection.Replies;
import java.util.concurrent.Callable;
import java.util.concurrent.atomic.AtomicBoolean;

/** A slot that the caller's own thread holds. */
public final class Lease implements AutoCloseable {
  private static final String ACQUIRE = "io.bulkhead.Acquire";
  // It is never reset, since another thread may close a lease.
  private static final ThreadLocal<Lease> LATEST = new ThreadLocal<>();

  private final Daemon daemon;
  private final Lease parent;
  private final long id;
  private Connection connection;
  private volatile boolean hasFailed;
  private boolean isCancelled;
  // The holder sets the first and then reads the second, and the watcher does the reverse. So at least one of them
  // releases a lease that ends during a restart, and neither waits for the other.
  private final AtomicBoolean hasEnded = new AtomicBoolean();
  private volatile boolean isResumed;

  private Lease(Daemon daemon, Lease parent, Daemon.Answer answer) {
    this.daemon = daemon;
    this.parent = parent;
    id = answer.parameters().get("lease").getAsLong();
    connection = answer.connection();
  }

  /** The number that the daemon knows it by. */
  public long id() {
    return id;
  }

  /** Makes it count as a failure. */
  public void fail() {
    hasFailed = true;
  }

  /** Frees the slot, and throws nothing. Inside another lease, it returns when that has its own slot back. */
  @Override
  public void close() {
    if (!hasEnded.compareAndSet(false, true)) {
      return;
    }
    try {
      release();
    } catch (Broken | BulkheadException away) {
      connection.close(); // If the daemon has not heard, the watcher tells the next one.
    }
  }

  static Lease acquire(String pool, Options options) {
    Daemon daemon = Daemon.present();
    Lease parent = innermost(daemon);
    JsonObject wanted = options.parametersFor(pool);
    if (wanted.has("timeout") || wanted.has("deadline")) {
      throw new IllegalArgumentException("a lease takes no timeout or deadline; queueTimeout bounds its wait");
    }
    nameParent(parent, wanted);
    JsonObject parameters = wanted;
    while (true) {
      int round = daemon.watcher.round();
      try {
        Lease lease = new Lease(daemon, parent, daemon.ask(ACQUIRE, parameters, null));
        if (daemon.watcher.add(lease, lease.connection, round)) {
          LATEST.set(lease);
          return lease;
        }
        lease.connection.close();
        parameters = lease.resumption();
      } catch (BulkheadException error) {
        if (!"io.bulkhead.NoSuchLease".equals(error.name())) {
          throw error;
        }
        parameters = wanted;
      }
    }
  }

  static Lease innermost(Daemon daemon) {
    Lease lease = LATEST.get();
    while (lease != null && lease.hasEnded()) {
      lease = lease.parent;
    }
    return lease != null && lease.daemon == daemon ? lease : null;
  }

  static void nameParent(Lease parent, JsonObject parameters) {
    if (parent != null) {
      parameters.addProperty("parent", parent.id);
    }
  }

  static <T> Callable<T> carry(Callable<T> task) {
    Lease carried = LATEST.get();
    return () -> {
      Lease own = LATEST.get();
      LATEST.set(carried);
      try {
        return task.call();
      } finally {
        LATEST.set(own);
      }
    };
  }

  boolean hasEnded() {
    return hasEnded.get();
  }

  void endWith(Throwable thrown) {
    boolean isInterrupt = thrown instanceof InterruptedException || Thread.currentThread().isInterrupted();
    if (isInterrupt || thrown instanceof BadInput) {
      isCancelled = !hasFailed;
    } else {
      fail();
    }
  }

  void loseDaemon() {
    isResumed = false;
  }

  void resume(Connection watching) throws Broken {
    byte[] request = Connection.request(ACQUIRE, resumption(), Replies.ONE);
    isResumed = !watching.exchange(request, Connection.FOR_EVER, null).has("error");
    // A cancelled lease ends by its holder's hang-up. A release from here could overtake that, and count as a success.
    if (hasEnded() && (isResumed || !isCancelled)) {
      if (isResumed) {
        watching.send(releaseRequest(Replies.NONE), Connection.FOR_EVER);
      } else { // This daemon may have died since it answered, and the next must then be told.
        watching.exchange(releaseRequest(Replies.ONE), Connection.FOR_EVER, null);
      }
      forget();
    }
  }

  private void release() throws Broken {
    boolean wasResumed = isResumed;
    if (wasResumed && !connection.isOpen()) {
      connection.close();
      connection = daemon.takeConnection();
    }
    connection.onDelivery(this::forget);
    if (parent != null) {
      daemon.exchange(connection, releaseRequest(Replies.ONE), Daemon.NEVER, null);
    } else if (isCancelled && !wasResumed) {
      connection.close(); // The breaker counts a hang-up as neither a success nor a failure.
      return;
    } else {
      connection.send(releaseRequest(Replies.NONE), Connection.FOR_EVER);
    }
    daemon.giveBack(connection);
  }

  private void forget() {
    daemon.watcher.forget(this);
  }

  private JsonObject resumption() {
    JsonObject parameters = new JsonObject();
    parameters.addProperty("resume", id);
    nameParent(parent, parameters);
    return parameters;
  }

  private byte[] releaseRequest(Replies replies) {
    JsonObject parameters = new JsonObject();
    parameters.addProperty("lease", id);
    parameters.addProperty("failed", hasFailed);
    return Connection.request("io.bulkhead.Release", parameters, replies);
  }
}
