package io.bulkhead;

import com.google.gson.JsonObject;
import java.util.List;
import java.util.OptionalLong;

/** The base of all errors. A request that is wrong in itself, as for an unknown pool, throws just this. */
public class BulkheadException extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** The pool refused the request at once. */
  public static final class Rejected extends BulkheadException {
    private static final long serialVersionUID = 1;
    private final String reason;

    Rejected(String message, String reason) {
      super(message);
      this.reason = reason;
    }

    /** queue_full, circuit_open, draining or degraded. */
    public String reason() {
      return reason;
    }
  }

  /** No slot came free in time, so nothing ran. */
  public static final class Expired extends BulkheadException {
    private static final long serialVersionUID = 1;

    Expired(String message) {
      super(message);
    }
  }

  /** The call passed its timeout or its deadline. */
  public static final class TimedOut extends BulkheadException {
    private static final long serialVersionUID = 1;

    TimedOut(String message) {
      super(message);
    }
  }

  /** The worker reported a failure, crashed or could not start. */
  public static final class Failed extends BulkheadException {
    private static final long serialVersionUID = 1;
    private final int exitCode;
    private final byte[] output;

    Failed(String message, int exitCode, byte[] output) {
      super(message);
      this.exitCode = exitCode;
      this.output = output;
    }

    public int exitCode() {
      return exitCode;
    }

    public byte[] output() {
      return output;
    }
  }

  /** The daemon is missing, does not answer, or went away during a call. */
  public static final class Unavailable extends BulkheadException {
    private static final long serialVersionUID = 1;

    Unavailable(String message) {
      super(message);
    }
  }

  /** The thread was interrupted while it waited, and still has its flag. The request was dropped. */
  public static final class Interrupted extends BulkheadException {
    private static final long serialVersionUID = 1;

    Interrupted() {
      super("interrupted while waiting for the daemon");
    }
  }

  private String name;
  private Long callId;
  private transient List<Result> results;

  BulkheadException(String message) {
    super(message);
  }

  static BulkheadException of(JsonObject reply) {
    String name = reply.get("error").getAsString();
    JsonObject details = reply.getAsJsonObject("parameters");
    String message = details.has("message") ? details.get("message").getAsString() : name;
    BulkheadException error;
    if (name.equals("io.bulkhead.Rejected")) {
      error = new Rejected(message, details.get("reason").getAsString());
    } else if (name.equals("io.bulkhead.Expired")) {
      error = new Expired(message);
    } else if (name.equals("io.bulkhead.Unavailable")) {
      error = new Unavailable(message);
    } else {
      error = new BulkheadException(message);
    }
    error.name = name;
    return error;
  }

  /** The daemon's name for the error, such as io.bulkhead.NoSuchPool, or null. */
  public String name() {
    return name;
  }

  /** The id of the call that failed, which its worker and the daemon's log show too. */
  public OptionalLong callId() {
    return callId == null ? OptionalLong.empty() : OptionalLong.of(callId);
  }

  BulkheadException ofCall(Long id) {
    callId = id;
    return this;
  }

  /** From a map that was admitted: the result of each input. */
  public List<Result> results() {
    return results == null ? List.of() : results;
  }

  BulkheadException among(List<Result> all) {
    results = all;
    return this;
  }
}
