package io.bulkhead;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.JsonArray;
import com.google.gson.JsonObject;
import com.google.gson.JsonPrimitive;
import io.bulkhead.Connection.Broken;
import io.bulkhead.Connection.Patience;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** The inputs and outputs of one request. Small ones travel within JSON, and the others as raw bytes behind it. */
final class Payloads {
  static final int LONGEST_IN_JSON = 6 << 10; // The outputs of the longest map then fit its reply.
  private static final int LONGEST = 1 << 30;
  private static final int LONGEST_TOTAL_IN_JSON = 16 << 20;
  private static final int MOST_INPUTS = 10_000;

  private final byte[][] inputs;
  private final Map<Integer, byte[]> outputs = new HashMap<>();

  Payloads(List<byte[]> all) {
    if (all.size() > MOST_INPUTS) {
      throw new BulkheadException("a map takes at most " + MOST_INPUTS + " inputs");
    }
    inputs = all.stream().map(input -> checked("input", input)).toArray(byte[][] ::new);
  }

  static byte[] checked(String name, byte[] data) {
    Objects.requireNonNull(data, () -> "an " + name + " must not be null");
    if (data.length > LONGEST) {
      throw new BulkheadException(
          "an " + name + " of " + data.length + " bytes is past the limit of " + (LONGEST >> 30) + " GiB");
    }
    return data;
  }

  static byte[] unpack(String name, JsonObject message) {
    if (message.get(name + "_base64") instanceof JsonPrimitive encoded) {
      return Base64.getDecoder().decode(encoded.getAsString());
    }
    return message.get(name).getAsString().getBytes(UTF_8);
  }

  void addTo(JsonObject parameters) {
    JsonArray packed = new JsonArray();
    JsonArray sizes = new JsonArray();
    int room = LONGEST_TOTAL_IN_JSON;
    for (byte[] input : inputs) {
      boolean fits = input.length <= Math.min(LONGEST_IN_JSON, room);
      packed.add(fits ? Base64.getEncoder().encodeToString(input) : "");
      sizes.add(fits ? 0 : input.length);
      room -= fits ? input.length : 0;
    }
    parameters.add("inputs_base64", packed);
    parameters.add("sizes", sizes);
    parameters.addProperty("payloads", true);
  }

  /** Does what a reply asks for that is not the last. */
  void transfer(JsonObject order, Connection connection, Patience patience) throws Broken {
    if (order.get("send") instanceof JsonPrimitive index) {
      connection.send(inputs[index.getAsInt()], patience, true);
    } else {
      outputs.put(order.get("receive").getAsInt(), connection.receiveBytes(order.get("size").getAsInt(), patience));
    }
  }

  /** A payload that its result does not vouch for was cut short. */
  byte[] outputOf(int index, JsonObject result) {
    return result.get("output_size").isJsonNull() ? unpack("output", result) : outputs.get(index);
  }
}
