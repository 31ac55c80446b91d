package io.bulkhead;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.UserPrincipal;

/** Where the daemon is when nobody names it, and whose it may be. */
final class Sockets {
  private static final Path SYSTEM = Path.of("/run/bulkhead/bulkhead.sock");
  private static final Path SELF = Path.of("/proc/self");

  private Sockets() {}

  /** A socket that the user's own daemon has left behind counts too: its work is not meant for the system's. */
  static Path usual() throws IOException {
    String named = System.getenv().getOrDefault("XDG_RUNTIME_DIR", "");
    for (Path folder : new Path[] {Path.of(named), Path.of("/run/user/" + Files.getAttribute(SELF, "unix:uid"))}) {
      Path path = folder.resolve("bulkhead/bulkhead.sock");
      if (folder.isAbsolute() && Files.isWritable(path) && isTrusted(Files.getOwner(folder))) {
        return path;
      }
    }
    return SYSTEM;
  }

  static boolean isTrusted(UserPrincipal user) throws IOException {
    return user.getName().equals("root") || user.equals(Files.getOwner(SELF));
  }
}
