package io.bulkhead;

import com.google.gson.JsonObject;
import java.time.Duration;

/** The limits of a request. Start from {@link #NONE}; each method returns a changed copy. */
public final class Options {
  /** Leaves everything to the pool. */
  public static final Options NONE = new Options(new JsonObject());

  static final double SHORTEST_LIMIT = 0.001; // The daemon takes no limit of zero.

  private final JsonObject parameters;

  private Options(JsonObject parameters) {
    this.parameters = parameters;
  }

  /** Bounds the wait for a slot. */
  public Options queueTimeout(Duration limit) {
    return with("queue_timeout", seconds(limit));
  }

  /** Bounds the work of a call. */
  public Options timeout(Duration limit) {
    return with("timeout", seconds(limit));
  }

  /** Bounds the wait and the work of a call or a map together. */
  public Options deadline(Duration limit) {
    return with("deadline", seconds(limit));
  }

  public Options priority(int priority) {
    return with("priority", priority);
  }

  /** How many of the pool's slots a lease holds. */
  public Options slots(int slots) {
    return with("slots", slots);
  }

  JsonObject parametersFor(String pool) {
    JsonObject all = parameters.deepCopy();
    if (pool != null) {
      all.addProperty("pool", pool);
    }
    return all;
  }

  private Options with(String name, Number value) {
    JsonObject changed = parameters.deepCopy();
    changed.addProperty(name, value);
    return new Options(changed);
  }

  private static double seconds(Duration limit) {
    if (limit.isNegative()) {
      throw new IllegalArgumentException("a limit cannot be negative, as " + limit + " is");
    }
    return Math.max(limit.getSeconds() + limit.getNano() / 1e9, SHORTEST_LIMIT);
  }
}
