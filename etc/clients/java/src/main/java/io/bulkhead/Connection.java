package io.bulkhead;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.JsonObject;
import com.google.gson.JsonParseException;
import com.google.gson.JsonParser;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.SocketChannel;
import java.nio.file.Path;
import java.nio.file.attribute.UserPrincipal;
import jdk.net.ExtendedSocketOptions;

/**
 * One Varlink connection: JSON messages, each ended by a NUL. It does not block, because a blocking channel has no
 * timeout, and is closed when a thread that was interrupted writes to it.
 */
final class Connection implements AutoCloseable {
  /** The daemon is not there, or no longer. It may be restarting. */
  static final class Broken extends Exception {
    private static final long serialVersionUID = 1;
    final boolean wasSent;

    Broken(String message, boolean wasSent) {
      super(message, null, false, false);
      this.wasSent = wasSent;
    }
  }

  /** How long to bear silence, and what to do after it. */
  interface Patience {
    /** Zero is for ever. */
    long milliseconds();

    default void runOut() {}
  }

  enum Replies { NONE, ONE, MANY }

  static final Patience FOR_EVER = () -> 0;

  // The JDK makes a copy as long as each read or write, however little the socket has or takes.
  private static final int LONGEST_PIECE = 128 << 10;

  private final Path path;
  private final ByteBuffer unread = ByteBuffer.allocate(16 << 10).flip();
  private SocketChannel channel;
  private Selector selector;
  private SelectionKey key;
  private Runnable onDelivery;

  Connection(Path path) throws IOException {
    this.path = path;
    try {
      selector = Selector.open();
      channel = SocketChannel.open(StandardProtocolFamily.UNIX);
      key = channel.configureBlocking(false).register(selector, SelectionKey.OP_READ);
      channel.connect(UnixDomainSocketAddress.of(path));
    } catch (IOException error) {
      close();
      throw error;
    }
  }

  static byte[] request(String method, JsonObject parameters, Replies replies) {
    String flags = replies == Replies.NONE ? "\"oneway\":true," : replies == Replies.MANY ? "\"more\":true," : "";
    return ("{\"method\":\"" + method + "\"," + flags + "\"parameters\":" + parameters + "}\0").getBytes(UTF_8);
  }

  UserPrincipal peer() throws IOException {
    return channel.getOption(ExtendedSocketOptions.SO_PEERCRED).user();
  }

  /** The action runs once the daemon is known to get all that is sent up to the next reply. */
  void onDelivery(Runnable action) {
    onDelivery = action;
  }

  /** Only for a connection that awaits no reply. */
  boolean isOpen() {
    return read() == 0;
  }

  @Override
  public void close() {
    if (onDelivery != null && read() >= 0) {
      noteDelivery();
    }
    try {
      if (selector != null) {
        selector.close();
      }
      if (channel != null) {
        channel.close();
      }
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  void send(byte[] message, Patience patience) throws Broken {
    send(message, patience, false);
  }

  void send(byte[] message, Patience patience, boolean wasSent) throws Broken {
    try {
      for (int sent = 0; sent < message.length;) {
        int count = channel.write(ByteBuffer.wrap(message, sent, Math.min(message.length - sent, LONGEST_PIECE)));
        if (count == 0) {
          await(SelectionKey.OP_WRITE, patience);
        }
        sent += count;
      }
    } catch (IOException error) {
      throw broken(wasSent);
    }
  }

  JsonObject receive(Patience patience, boolean wasSent) throws Broken {
    ByteArrayOutputStream received = new ByteArrayOutputStream();
    while (!takeUpToItsEnd(received)) {
      await(SelectionKey.OP_READ, patience);
      if (read() < 0) {
        throw broken(wasSent);
      }
    }
    noteDelivery();
    try {
      return JsonParser.parseString(received.toString(UTF_8)).getAsJsonObject();
    } catch (JsonParseException | IllegalStateException error) {
      throw new BulkheadException.Unavailable(path + " does not speak Varlink");
    }
  }

  byte[] receiveBytes(int size, Patience patience) throws Broken {
    byte[] bytes = new byte[size];
    int filled = Math.min(unread.remaining(), size);
    unread.get(bytes, 0, filled);
    while (filled < size) {
      await(SelectionKey.OP_READ, patience);
      int count = read(ByteBuffer.wrap(bytes, filled, Math.min(size - filled, LONGEST_PIECE)));
      if (count < 0) {
        throw broken(true);
      }
      filled += count;
    }
    return bytes;
  }

  /** Only a request with payloads has more replies than one. */
  JsonObject exchange(byte[] message, Patience patience, Payloads payloads) throws Broken {
    try {
      send(message, patience);
    } catch (Broken broken) {
      return receive(patience, false); // The daemon says why before it hangs up on a client that is past a limit.
    }
    JsonObject reply = receive(patience, true);
    while (payloads != null && reply.has("continues")) {
      payloads.transfer(reply.getAsJsonObject("parameters"), this, patience);
      reply = receive(patience, true);
    }
    return reply;
  }

  /** Whether the message is whole now. */
  private boolean takeUpToItsEnd(ByteArrayOutputStream message) {
    int start = unread.position();
    int end = start;
    while (end < unread.limit() && unread.get(end) != 0) {
      end++;
    }
    message.write(unread.array(), start, end - start);
    unread.position(Math.min(end + 1, unread.limit()));
    return end < unread.limit();
  }

  private int read() {
    int count = read(unread.clear());
    unread.flip();
    return count;
  }

  /** Negative at the end. */
  private int read(ByteBuffer space) {
    try {
      return channel.read(space);
    } catch (IOException error) {
      return -1;
    }
  }

  private void await(int operation, Patience patience) {
    key.interestOps(operation);
    try {
      while (selector.select(ready -> {}, patience.milliseconds()) == 0) {
        if (Thread.currentThread().isInterrupted()) {
          throw new BulkheadException.Interrupted();
        }
        patience.runOut();
      }
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  private void noteDelivery() {
    if (onDelivery != null) {
      onDelivery.run();
      onDelivery = null;
    }
  }

  private Broken broken(boolean wasSent) {
    return new Broken("the daemon at " + path + " went away", wasSent);
  }
}
