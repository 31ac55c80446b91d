package io.bulkhead;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import java.util.ArrayList;
import java.util.List;

/** Calls to a pool's warm workers. */
final class Calls {
  private Calls() {}

  static Result call(String pool, byte[] input, Options options) {
    JsonObject parameters = options.parametersFor(pool);
    Payload.pack("input", input, parameters);
    Result result = new Result(ask("io.bulkhead.Call", parameters));
    if (result.error().isPresent()) {
      throw result.error().get();
    }
    return result;
  }

  static List<Result> map(String pool, List<byte[]> inputs, Options options) {
    JsonObject parameters = options.parametersFor(pool);
    Payload.packInputs(inputs, parameters);
    List<Result> results = new ArrayList<>();
    for (JsonElement reply : ask("io.bulkhead.CallMany", parameters).getAsJsonArray("results")) {
      results.add(new Result(reply.getAsJsonObject()));
    }
    for (Result result : results) {
      if (result.error().isPresent()) {
        throw result.error().get().among(results);
      }
    }
    return results;
  }

  private static JsonObject ask(String method, JsonObject parameters) {
    Daemon daemon = Daemon.present();
    Lease.nameParent(Lease.innermost(daemon), parameters);
    Daemon.Answer answer = daemon.ask(method, parameters, false);
    daemon.giveBack(answer.connection());
    return answer.parameters();
  }
}
