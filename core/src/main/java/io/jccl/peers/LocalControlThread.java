package io.jccl.peers;

import io.jccl.JcclException;
import io.jccl.os.Errors;
import io.jccl.os.UnixSocket;
import io.jccl.peers.LocalPeers.Presence;
import io.jccl.peers.state.SharedRankState;
import io.jccl.wait.Polling;
import io.jccl.wait.Threads;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The thread that serves a rank's control connections: it maps what peers share and notices when
 * they go, whatever the rank itself is doing, and rings the rank's bell after each piece of news.
 */
final class LocalControlThread implements AutoCloseable {
  /** How soon to send again what a connection had no room for. */
  private static final int RETRY_MILLIS = 2;

  /** How soon to notice that there is such a backlog, or a death that no socket shows. */
  private static final int IDLE_MILLIS = 200;

  private static final long GOODBYE_NANOS = 1_000_000_000;

  private final List<LocalPeerConnection> peers;
  private final SharedRankState sharedState;
  private final ProcessLiveness liveness;
  private final Thread thread;
  private long checkedAt = System.nanoTime();
  private volatile @Nullable JcclException fault;

  LocalControlThread(
      List<LocalPeerConnection> peers,
      SharedRankState sharedState,
      ProcessLiveness liveness,
      int rank) {
    this.liveness = liveness;
    this.peers = peers;
    this.sharedState = sharedState;
    thread = Threads.daemon("jccl-watcher-" + rank, this::watch);
  }

  void start() {
    thread.start();
  }

  /** The first thing that went wrong here, such as a peer's memory that could not be mapped. */
  @Nullable JcclException fault() {
    return fault;
  }

  /** Goes on after a fault, since a shrink must still learn which peers have gone. */
  private void watch() {
    liveness.lock().hold();
    try {
      while (peers.stream().anyMatch(LocalControlThread::isHere)) {
        try {
          serve();
        } catch (RuntimeException | OutOfMemoryError e) {
          noteFault(e);
        }
        sharedState.signalNews();
      }
    } finally {
      liveness.lock().release();
    }
  }

  private void noteFault(Throwable e) {
    if (fault == null) {
      fault = e instanceof JcclException known ? known : Errors.internal("lost the peers: " + e, e);
    } else {
      Polling.sleep(RETRY_MILLIS * 1_000_000L); // a fault that lasts must not take a core
    }
  }

  /** Waits for news and acts on it. */
  private void serve() {
    List<LocalPeerConnection> present = peers.stream().filter(LocalControlThread::isHere).toList();
    if (System.nanoTime() - checkedAt >= IDLE_MILLIS * 1_000_000L) {
      checkedAt = System.nanoTime();
      present.forEach(LocalPeerConnection::checkAlive);
    }
    List<UnixSocket> ready =
        UnixSocket.awaitReadable(
            present.stream().map(LocalPeerConnection::socket).toList(),
            flush() ? IDLE_MILLIS : RETRY_MILLIS);
    present.stream()
        .filter(peer -> ready.contains(peer.socket()))
        .forEach(LocalPeerConnection::read);
  }

  private static boolean isHere(LocalPeerConnection peer) {
    return peer.presence() == Presence.HERE;
  }

  private boolean flush() {
    boolean all = true;
    for (LocalPeerConnection peer : peers) {
      all &= peer.flush();
    }
    return all;
  }

  /** Says goodbye to every peer that will listen within a second, and ends the thread. */
  @Override
  public void close() {
    liveness.showClosed();
    try {
      peers.forEach(LocalPeerConnection::sayGoodbye);
      boolean _ = Polling.until(this::flush, GOODBYE_NANOS);
    } finally {
      peers.forEach(LocalPeerConnection::hangUp);
      Threads.join(thread);
    }
  }
}
