package io.bulkhead;

import com.google.gson.JsonObject;
import io.bulkhead.BulkheadException.Unavailable;
import io.bulkhead.Connection.Broken;
import io.bulkhead.Connection.Replies;
import java.io.IOException;
import java.net.BindException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.UserPrincipal;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingDeque;

/** Keeps connections to the daemon, and sees a request through its restart. Times are seconds. */
final class Daemon {
  /** The caller gives the connection back. */
  record Answer(Connection connection, JsonObject parameters) {}

  static final double NEVER = Double.POSITIVE_INFINITY;
  private static final double LONGEST_PATIENCE = 60;
  private static final double PATIENCE = 5; // With a daemon that is away or silent, for a request that sets no time.
  private static final double SHORTEST_SILENCE = 1;
  private static final double RETRY_PAUSE = 0.05;
  private static final int MOST_IDLE_CONNECTIONS = 64;
  private static final List<String> LIMITS = List.of("queue_timeout", "deadline");
  private static final byte[] PING = Connection.request("org.varlink.service.GetInfo", new JsonObject(), Replies.ONE);
  private static final String NAMED_BY_ENVIRONMENT = Objects.toString(System.getenv("BULKHEAD_SOCKET"), "");
  private static final Map<String, Daemon> ALL = new ConcurrentHashMap<>();

  final Watcher watcher = new Watcher(this);
  private final String named;
  private final Deque<Connection> idle = new LinkedBlockingDeque<>(MOST_IDLE_CONNECTIONS);
  private volatile Path path; // Set once a daemon is known to have been there. A job's own daemon has.
  private volatile double awaySince = NEVER;

  private Daemon(String named) {
    this.named = named;
    if (!named.isEmpty() && System.getenv("BULKHEAD_POOL") != null) {
      path = Path.of(named);
    }
  }

  static Daemon present() {
    return ALL.computeIfAbsent(System.getProperty("bulkhead.socket", NAMED_BY_ENVIRONMENT), Daemon::new);
  }

  static double now() {
    return System.nanoTime() / 1e9;
  }

  static void pause() {
    try {
      Thread.sleep((long) (RETRY_PAUSE * 1000));
    } catch (InterruptedException interrupt) {
      Thread.currentThread().interrupt();
      throw new BulkheadException.Interrupted();
    }
  }

  Connection connect() throws Broken {
    Path tried = path;
    try {
      if (tried == null) {
        tried = named.isEmpty() ? Sockets.usual() : Path.of(named);
      }
      Connection connection = new Connection(tried);
      if (named.isEmpty()) {
        checkOwner(connection, tried);
      }
      path = tried;
      return connection;
    } catch (IOException error) {
      String message = "cannot connect to " + tried + ": " + error.getMessage();
      if (error instanceof BindException) { // That is what the JDK makes of EACCES.
        throw new Unavailable(
            message + "; a system daemon is open to root, and to the group bulkhead from a member's next login");
      }
      throw new Broken(message + "; is bulkheadd running?", false);
    }
  }

  private static void checkOwner(Connection connection, Path socket) throws IOException {
    UserPrincipal owner = connection.peer();
    if (!Sockets.isTrusted(owner)) {
      connection.close();
      throw new Unavailable(socket + " is served by user " + owner.getName()
          + ", who is neither root nor you; name it in BULKHEAD_SOCKET if you trust it");
    }
  }

  Connection takeConnection() throws Broken {
    for (Connection connection = idle.pollLast(); connection != null; connection = idle.pollLast()) {
      if (connection.isOpen()) {
        return connection;
      }
      connection.close();
    }
    return connect();
  }

  void giveBack(Connection connection) {
    if (!idle.offerLast(connection)) {
      connection.close();
    }
  }

  /** Unless a reply comes it hangs up, which makes the daemon drop the request. */
  JsonObject exchange(Connection connection, byte[] message, double end, Payloads payloads) throws Broken {
    try {
      JsonObject reply = connection.exchange(message, new WhileAlive(end), payloads);
      awaySince = NEVER;
      return reply;
    } catch (Throwable thrown) {
      connection.close();
      throw thrown;
    }
  }

  /** A request with payloads makes calls, and is never sent twice. */
  Answer ask(String method, JsonObject parameters, Payloads payloads) {
    boolean mayRepeat = payloads == null;
    Replies replies = payloads == null ? Replies.ONE : Replies.MANY;
    if (Thread.currentThread().isInterrupted()) {
      throw new BulkheadException.Interrupted();
    }
    double triedAt = now();
    double end = NEVER;
    for (String limit : LIMITS) {
      if (parameters.has(limit)) {
        end = Math.min(end, triedAt + parameters.get(limit).getAsDouble());
      }
    }
    while (true) {
      try {
        Connection connection = takeConnection();
        JsonObject reply = exchange(connection, Connection.request(method, parameters, replies), end, payloads);
        if (!reply.has("error")) {
          return new Answer(connection, reply.getAsJsonObject("parameters"));
        }
        BulkheadException error = BulkheadException.of(reply);
        if (mayRepeat && error instanceof Unavailable && isStopping(connection)) {
          connection.close();
          throw new Broken("the daemon at " + path + " was stopped", false);
        }
        giveBack(connection);
        throw error;
      } catch (Broken broken) {
        if (broken.wasSent && !mayRepeat) {
          throw new Unavailable(broken.getMessage() + " during the call, which may have run");
        }
        if (!isWorthWaiting(triedAt, end)) {
          throw new Unavailable(broken.getMessage());
        }
      }
      pause();
      double spent = now() - triedAt;
      triedAt += spent;
      shortenLimits(parameters, spent);
    }
  }

  /** It then cancels what waits, as an operator might, but has first removed its socket. */
  private boolean isStopping(Connection connection) {
    return !Files.exists(path) || !connection.isOpen();
  }

  private static void shortenLimits(JsonObject parameters, double spent) {
    for (String limit : LIMITS) {
      if (parameters.has(limit)) {
        parameters.addProperty(limit, Math.max(parameters.get(limit).getAsDouble() - spent, Options.SHORTEST_LIMIT));
      }
    }
  }

  /** All requests count from the same moment, so that they do not pile up behind a daemon that stays away. */
  private boolean isWorthWaiting(double triedAt, double end) {
    double now = now();
    boolean hasJustLeft = now - triedAt > RETRY_PAUSE;
    double since = hasJustLeft ? now : Math.min(awaySince, now);
    awaySince = since;
    return path != null && now < Math.min(end, since + (end == NEVER ? PATIENCE : LONGEST_PATIENCE));
  }

  /** Only the daemon knows how long a request may take, but one that is frozen must not hold callers for ever. */
  private class WhileAlive implements Connection.Patience {
    private final double end;

    WhileAlive(double end) {
      this.end = end;
    }

    @Override
    public long milliseconds() {
      return (long) (1000 * Math.min(Math.max(end - now(), SHORTEST_SILENCE), PATIENCE));
    }

    @Override
    public void runOut() {
      try (Connection probe = connect()) {
        Connection.Patience once = new WhileAlive(end) {
          @Override
          public void runOut() {
            throw new Unavailable("the daemon at " + path + " does not answer");
          }
        };
        probe.exchange(PING, once, null);
      } catch (Broken broken) {
        // If the daemon has gone, the request's own connection tells.
      }
    }
  }
}
