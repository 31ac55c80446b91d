package io.bulkhead;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.ByteArrayOutputStream;
import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Base64;
import java.util.OptionalLong;

/** The worker's side of a call. */
final class Worker {
  private record Answer(int exitCode, byte[] output) {}

  private static final int EX_DATAERR = 65;
  private static final int LONGEST_COMPLAINT = 4096;
  private static final int LONGEST_PIECE = 128 << 10; // The JDK makes a copy as long as each read or write.

  private static volatile OptionalLong presentCall = OptionalLong.empty();

  private final InputStream requests;
  private final OutputStream answers;
  private final byte[] ahead = new byte[8192];
  private int taken;
  private int filled;

  private Worker(InputStream requests, OutputStream answers) {
    this.requests = requests;
    this.answers = answers;
  }

  static OptionalLong callId() {
    return presentCall;
  }

  static void serve(Bulkhead.Handler handler) throws IOException {
    Path requests = privatePipeFor("/dev/stdin");
    Path answers = privatePipeFor("/dev/stdout");
    if (requests == null || answers == null) {
      serveOnStandardStreams(handler);
    } else {
      serveOnPrivatePipes(handler, requests, answers);
    }
  }

  /** Null behind a wrapper that hides the daemon's private pipes, as ssh does. */
  private static Path privatePipeFor(String stream) throws IOException {
    String folder = System.getenv("BULKHEAD_PIPES");
    if (folder == null) {
      return null;
    }
    Path pipe = Path.of(folder, Files.getAttribute(Path.of(stream), "unix:ino").toString());
    return Files.exists(pipe) ? pipe : null;
  }

  private static void serveOnPrivatePipes(Bulkhead.Handler handler, Path from, Path to) throws IOException {
    try (InputStream requests = new FileInputStream(from.toFile());
         OutputStream answers = new FileOutputStream(to.toFile(), true)) {
      Worker worker = new Worker(requests, answers);
      worker.greet();
      // The daemon now ends stdin, which still holds the space that a worker on stdin begins with.
      new FileInputStream(FileDescriptor.in).transferTo(OutputStream.nullOutputStream());
      worker.answerAll(handler);
    }
  }

  private static void serveOnStandardStreams(Bulkhead.Handler handler) throws IOException {
    try (InputStream requests = new FileInputStream("/dev/stdin");
         OutputStream answers = new FileOutputStream("/dev/stdout", true)) {
      // Closing points descriptors 0 and 1 at /dev/null, for children, native code and loggers that have kept a stream.
      System.in.close();
      System.out.close();
      System.setOut(System.err);
      System.setIn(InputStream.nullInputStream());
      Worker worker = new Worker(requests, answers);
      worker.greet();
      worker.answerAll(handler);
    }
  }

  private void greet() throws IOException {
    JsonObject greeting = new JsonObject();
    greeting.addProperty("payloads", true);
    greeting.addProperty("end_mark", true);
    writeLine(greeting);
  }

  private void answerAll(Bulkhead.Handler handler) throws IOException {
    for (String line = readLine(); line != null; line = readLine()) {
      JsonObject request = JsonParser.parseString(line).getAsJsonObject();
      presentCall = OptionalLong.of(request.get("id").getAsLong());
      writeAnswer(request, answer(handler, readInput(request)));
      presentCall = OptionalLong.empty();
    }
  }

  private static Answer answer(Bulkhead.Handler handler, byte[] input) {
    if (input == null) {
      return failure(EX_DATAERR, "the input was cut short");
    }
    try {
      return new Answer(0, Payloads.checked("output", handler.answer(input)));
    } catch (BadInput error) {
      return failure(EX_DATAERR, String.valueOf(error.getMessage()));
    } catch (Exception error) {
      error.printStackTrace();
      return failure(1, error.toString());
    }
  }

  private static Answer failure(int exitCode, String complaint) {
    String start = complaint.substring(0, Math.min(complaint.length(), LONGEST_COMPLAINT));
    return new Answer(exitCode, start.getBytes(UTF_8));
  }

  private boolean hasMore() throws IOException {
    if (taken == filled) {
      taken = 0;
      filled = Math.max(requests.read(ahead), 0);
    }
    return taken < filled;
  }

  /** Null at the end. */
  private String readLine() throws IOException {
    ByteArrayOutputStream line = new ByteArrayOutputStream();
    while (hasMore()) {
      int start = taken;
      while (taken < filled && ahead[taken] != '\n') {
        taken++;
      }
      line.write(ahead, start, taken - start);
      if (taken < filled) {
        taken++;
        return line.toString(UTF_8);
      }
    }
    return null;
  }

  /** Null if its caller broke off. */
  private byte[] readInput(JsonObject request) throws IOException {
    if (!request.has("input_size")) {
      return Payloads.unpack("input", request);
    }
    byte[] input = new byte[request.get("input_size").getAsInt()];
    int size = Math.min(filled - taken, input.length);
    System.arraycopy(ahead, taken, input, 0, size);
    taken += size;
    for (int count = 1; size < input.length && count > 0; size += count) {
      count = requests.readNBytes(input, size, Math.min(input.length - size, LONGEST_PIECE));
    }
    return hasMore() && ahead[taken++] == '\n' ? input : null;
  }

  private void writeAnswer(JsonObject request, Answer answer) throws IOException {
    JsonObject line = new JsonObject();
    line.add("id", request.get("id"));
    line.addProperty("exit_code", answer.exitCode());
    byte[] output = answer.output();
    if (output.length <= Payloads.LONGEST_IN_JSON) {
      line.addProperty("output_base64", Base64.getEncoder().encodeToString(output));
      writeLine(line);
      return;
    }
    line.addProperty("output_size", output.length);
    writeLine(line);
    for (int sent = 0; sent < output.length; sent += LONGEST_PIECE) {
      answers.write(output, sent, Math.min(output.length - sent, LONGEST_PIECE));
    }
    if (request.has("end_mark")) {
      answers.write((request.get("end_mark").getAsString() + "\n").getBytes(UTF_8));
    }
  }

  private void writeLine(JsonObject line) throws IOException {
    answers.write((line + "\n").getBytes(UTF_8));
  }
}
