package io.bulkhead;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.BufferedReader;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.OutputStream;

/** The worker's side of a call. */
final class Worker {
  private static final int EX_DATAERR = 65;
  private static final int LONGEST_COMPLAINT = 4096;

  private Worker() {}

  static void serve(Bulkhead.Handler handler) throws IOException {
    try (BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, UTF_8));
         OutputStream answers = new FileOutputStream("/dev/stdout", true)) {
      // Closing points descriptor 1 at /dev/null, for loggers that have kept the stream and for native code.
      System.out.close();
      System.setOut(System.err);
      System.setIn(InputStream.nullInputStream());
      for (String line = requests.readLine(); line != null; line = requests.readLine()) {
        if (!line.isBlank()) {
          answers.write((answer(handler, JsonParser.parseString(line).getAsJsonObject()) + "\n").getBytes(UTF_8));
        }
      }
    }
  }

  private static JsonObject answer(Bulkhead.Handler handler, JsonObject request) {
    try {
      JsonObject answer = new JsonObject();
      Payload.pack("output", handler.answer(Payload.unpack("input", request)), answer);
      return answer;
    } catch (BadInput error) {
      return failure(EX_DATAERR, String.valueOf(error.getMessage()));
    } catch (Exception error) {
      error.printStackTrace();
      return failure(1, error.toString());
    }
  }

  private static JsonObject failure(int exitCode, String complaint) {
    JsonObject answer = new JsonObject();
    answer.addProperty("exit_code", exitCode);
    String start = complaint.substring(0, Math.min(complaint.length(), LONGEST_COMPLAINT));
    Payload.pack("output", start.getBytes(UTF_8), answer);
    return answer;
  }
}
