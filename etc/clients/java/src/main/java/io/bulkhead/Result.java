package io.bulkhead;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.JsonObject;
import com.google.gson.JsonPrimitive;
import java.util.Optional;

/** What became of one input. Only those in {@link BulkheadException#results} can be without an output. */
public final class Result {
  private static final int LONGEST_QUOTE = 200;

  private final byte[] output;
  private final boolean isDegraded;
  private final BulkheadException error;

  Result(JsonObject reply, byte[] output) {
    this.output = output;
    isDegraded = reply.get("degraded").getAsBoolean();
    int exitCode = reply.get("exit_code").getAsInt();
    Long id = reply.get("id") instanceof JsonPrimitive number ? number.getAsLong() : null;
    error = exitCode == 0 ? null : errorOf(reply, id, exitCode, output).ofCall(id);
  }

  /** Throws the {@link #error}, if there is one. */
  public byte[] output() {
    if (error != null) {
      throw error;
    }
    return output;
  }

  /** The output, read as UTF-8. */
  public String text() {
    return new String(output(), UTF_8);
  }

  /** Whether the pool's fallback answered. */
  public boolean isDegraded() {
    return isDegraded;
  }

  public Optional<BulkheadException> error() {
    return Optional.ofNullable(error);
  }

  private static BulkheadException errorOf(JsonObject reply, Long id, int exitCode, byte[] output) {
    String message = id == null ? "" : "call " + id + ": ";
    message +=
        reply.get("reason") instanceof JsonPrimitive reason ? reason.getAsString() : "exited with status " + exitCode;
    String outcome = reply.get("outcome").getAsString();
    if (outcome.equals("expired")) {
      return new BulkheadException.Expired(message);
    }
    if (outcome.equals("timed_out")) {
      return new BulkheadException.TimedOut(message);
    }
    if (output.length > 0) {
      message += ": " + new String(output, 0, Math.min(output.length, LONGEST_QUOTE), UTF_8).replaceAll("\\p{Cc}", " ");
    }
    return new BulkheadException.Failed(message, exitCode, output);
  }
}
