package io.bulkhead;

import io.bulkhead.Connection.Broken;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;

/** A thread that sleeps on a connection of its own. When that breaks, it resumes all leases on the next one. */
final class Watcher {
  private static final double RELEASE_PATIENCE = 10; // A later daemon frees by itself what nobody resumes.

  private final Daemon daemon;
  // Parents come before their children. A lease that has ended stays until the daemon is known to have heard so.
  private final Set<Lease> leases = new LinkedHashSet<>();
  private volatile int round;
  private boolean isRunning;

  Watcher(Daemon daemon) {
    this.daemon = daemon;
  }

  int round() {
    return round;
  }

  /** Refuses a lease of a daemon that has gone, if it may have missed its turn to be resumed. */
  synchronized boolean add(Lease lease, Connection connection, int roundWhenAsked) {
    if (round != roundWhenAsked && !connection.isOpen()) {
      return false;
    }
    if (!isRunning) {
      Tasks.thread("bulkhead-watcher", this::watch).start();
      isRunning = true;
    }
    leases.add(lease);
    return true;
  }

  synchronized void forget(Lease lease) {
    leases.remove(lease);
  }

  private void watch() {
    double leftAt = Daemon.now();
    while (isNeeded(leftAt)) {
      try (Connection connection = daemon.connect()) {
        try {
          for (Lease lease : beginRound()) {
            lease.resume(connection);
          }
          connection.receive(Connection.FOR_EVER, false);
        } finally {
          leftAt = Daemon.now();
          endRound();
        }
      } catch (Broken | BulkheadException away) {
        // It is tried again.
      }
      Thread.interrupted(); // Holders rely on this thread, whoever wants it to stop.
      Daemon.pause();
    }
  }

  private synchronized boolean isNeeded(double leftAt) {
    if (Daemon.now() - leftAt > RELEASE_PATIENCE) {
      leases.removeIf(Lease::hasEnded);
    }
    isRunning = !leases.isEmpty();
    return isRunning;
  }

  private synchronized List<Lease> beginRound() {
    round++;
    return new ArrayList<>(leases);
  }

  private synchronized void endRound() {
    leases.forEach(Lease::loseDaemon);
  }
}
