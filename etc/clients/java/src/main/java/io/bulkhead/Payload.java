package io.bulkhead;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.JsonArray;
import com.google.gson.JsonObject;
import com.google.gson.JsonPrimitive;
import java.util.Base64;
import java.util.List;
import java.util.Objects;

/** How inputs and results travel, between caller and daemon and between daemon and worker. */
final class Payload {
  private static final int LONGEST = 4 << 20;
  private static final int LONGEST_TOTAL = 29 << 20; // In base64, it fits a message of 40 MiB.
  private static final int MOST_INPUTS = 10_000;

  private Payload() {}

  static void pack(String name, byte[] data, JsonObject message) {
    message.addProperty(name + "_base64", encode(name, data));
  }

  static void packInputs(List<byte[]> inputs, JsonObject message) {
    JsonArray packed = new JsonArray();
    long total = 0;
    for (byte[] input : inputs) {
      packed.add(encode("input", input));
      total += input.length;
      if (total > LONGEST_TOTAL || packed.size() > MOST_INPUTS) {
        throw new BulkheadException(
            "a map takes at most " + MOST_INPUTS + " inputs, of " + (LONGEST_TOTAL >> 20) + " MiB together");
      }
    }
    message.add("inputs_base64", packed);
  }

  static byte[] unpack(String name, JsonObject message) {
    if (message.get(name + "_base64") instanceof JsonPrimitive encoded) {
      return Base64.getDecoder().decode(encoded.getAsString());
    }
    return message.get(name).getAsString().getBytes(UTF_8);
  }

  private static String encode(String name, byte[] data) {
    Objects.requireNonNull(data, () -> "an " + name + " must not be null");
    if (data.length > LONGEST) {
      throw new BulkheadException(
          "an " + name + " of " + data.length + " bytes is past the limit of " + (LONGEST >> 20) + " MiB");
    }
    return Base64.getEncoder().encodeToString(data);
  }
}
