package io.bulkhead;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** Calls to a pool's warm workers. */
final class Calls {
  private Calls() {}

  static Result call(String pool, byte[] input, Options options) {
    Result result = ask(pool, Collections.singletonList(input), options).get(0);
    if (result.error().isPresent()) {
      throw result.error().get();
    }
    return result;
  }

  static List<Result> map(String pool, List<byte[]> inputs, Options options) {
    List<Result> results = ask(pool, inputs, options);
    for (Result result : results) {
      if (result.error().isPresent()) {
        throw result.error().get().among(results);
      }
    }
    return results;
  }

  private static List<Result> ask(String pool, List<byte[]> inputs, Options options) {
    JsonObject parameters = options.parametersFor(pool);
    Payloads payloads = new Payloads(inputs);
    payloads.addTo(parameters);
    Daemon daemon = Daemon.present();
    Lease.nameParent(Lease.innermost(daemon), parameters);
    Daemon.Answer answer = daemon.ask("io.bulkhead.CallMany", parameters, payloads);
    daemon.giveBack(answer.connection());

    List<Result> results = new ArrayList<>();
    for (JsonElement element : answer.parameters().getAsJsonArray("results")) {
      JsonObject result = element.getAsJsonObject();
      results.add(new Result(result, payloads.outputOf(results.size(), result)));
    }
    return results;
  }
}
