package io.jccl.peers;

import io.jccl.JcclException;
import io.jccl.os.Errors;
import io.jccl.os.UnixSocket;
import io.jccl.peers.LocalPeers.PeerState;
import io.jccl.peers.state.SharedRankState;
import io.jccl.wait.MonotonicClock;
import io.jccl.wait.Polling;
import io.jccl.wait.Threads;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Serves a rank's control connections to its local peers on a background thread. The thread maps
 * the memory that peers share and detects their departure, whatever the rank itself is doing. It
 * wakes the rank after each event.
 */
final class LocalControlThread implements AutoCloseable {
  /** The delay before retrying a message for which a socket had no room. */
  private static final int RETRY_MILLIS = 2;

  /** The interval between checks for unsent messages, and for deaths that no socket reports. */
  private static final int IDLE_MILLIS = 200;

  private static final long GOODBYE_TIMEOUT_NANOS = 1_000_000_000;

  private final List<LocalPeerConnection> connections;
  private final SharedRankState sharedState;
  private final ProcessLiveness liveness;
  private final Thread thread;
  private long checkedAt = MonotonicClock.nanoTime();
  private volatile @Nullable JcclException fault;

  LocalControlThread(
      List<LocalPeerConnection> connections,
      SharedRankState sharedState,
      ProcessLiveness liveness,
      int rank) {
    this.liveness = liveness;
    this.connections = connections;
    this.sharedState = sharedState;
    thread = Threads.daemon("jccl-control-" + rank, this::run);
  }

  void start() {
    thread.start();
  }

  /** Returns this thread's first error, such as a failure to map a peer's memory, or null. */
  @Nullable JcclException fault() {
    return fault;
  }

  /**
   * Runs the thread's loop. It continues after an error, since a shrink must still learn which
   * peers have gone.
   */
  private void run() {
    liveness.lock().acquire();
    try {
      while (connections.stream().anyMatch(LocalControlThread::isAlive)) {
        try {
          serve();
        } catch (RuntimeException | OutOfMemoryError e) {
          recordFault(e);
        }
        sharedState.raiseFailureFlag();
      }
    } finally {
      liveness.lock().release();
    }
  }

  private void recordFault(Throwable e) {
    if (fault == null) {
      fault =
          e instanceof JcclException known
              ? known
              : Errors.internal("the control thread for local peers failed: " + e, e);
    } else {
      Polling.sleep(RETRY_MILLIS * 1_000_000L); // a repeating error must not occupy a core
    }
  }

  /** Waits for incoming messages and handles them. */
  private void serve() {
    List<LocalPeerConnection> alive =
        connections.stream().filter(LocalControlThread::isAlive).toList();
    if (MonotonicClock.nanoTime() - checkedAt >= IDLE_MILLIS * 1_000_000L) {
      checkedAt = MonotonicClock.nanoTime();
      alive.forEach(LocalPeerConnection::checkAlive);
    }
    List<UnixSocket> ready =
        UnixSocket.awaitReadable(
            alive.stream().map(LocalPeerConnection::socket).toList(),
            flush() ? IDLE_MILLIS : RETRY_MILLIS);
    alive.stream().filter(peer -> ready.contains(peer.socket())).forEach(LocalPeerConnection::read);
  }

  private static boolean isAlive(LocalPeerConnection peer) {
    return peer.peerState() == PeerState.ALIVE;
  }

  private boolean flush() {
    boolean allSent = true;
    for (LocalPeerConnection peer : connections) {
      allSent &= peer.flush();
    }
    return allSent;
  }

  /** Sends a goodbye to every peer whose socket has room within a second, and ends the thread. */
  @Override
  public void close() {
    liveness.markClosed();
    try {
      connections.forEach(LocalPeerConnection::sendGoodbye);
      boolean _ = Polling.until(this::flush, GOODBYE_TIMEOUT_NANOS);
    } finally {
      connections.forEach(LocalPeerConnection::shutDown);
      Threads.join(thread);
    }
  }
}
