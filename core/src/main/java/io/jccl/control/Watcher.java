package io.jccl.control;

import io.jccl.JcclException;
import io.jccl.control.Neighbours.Presence;
import io.jccl.os.Errors;
import io.jccl.os.UnixSocket;
import io.jccl.wait.Polling;
import io.jccl.wait.Threads;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The thread that serves a rank's control connections: it maps what peers share and notices when
 * they go, whatever the rank itself is doing, and rings the rank's bell after each piece of news.
 */
final class Watcher implements AutoCloseable {
  /** How soon to send again what a connection had no room for. */
  private static final int RETRY_MILLIS = 2;

  /** How soon to notice that there is such a backlog. */
  private static final int IDLE_MILLIS = 200;

  private static final long GOODBYE_NANOS = 1_000_000_000;

  private final List<Peer> peers;
  private final Board board;
  private final Thread thread;
  private volatile @Nullable JcclException fault;

  Watcher(List<Peer> peers, Board board, int rank) {
    this.peers = peers;
    this.board = board;
    thread = Threads.daemon("jccl-watcher-" + rank, this::watch);
  }

  void start() {
    thread.start();
  }

  /** Why the watching stopped early, if it did. */
  @Nullable JcclException fault() {
    return fault;
  }

  private void watch() {
    try {
      while (serve()) {
        board.signalNews();
      }
    } catch (RuntimeException | OutOfMemoryError e) {
      fault = e instanceof JcclException known ? known : Errors.internal("lost the peers: " + e, e);
      board.signalNews();
    }
  }

  /** Waits for news and acts on it. False once no peer is left. */
  private boolean serve() {
    List<Peer> present = peers.stream().filter(peer -> peer.presence() == Presence.HERE).toList();
    if (present.isEmpty()) {
      return false;
    }
    List<UnixSocket> ready =
        UnixSocket.awaitReadable(
            present.stream().map(Peer::socket).toList(), flush() ? IDLE_MILLIS : RETRY_MILLIS);
    present.stream().filter(peer -> ready.contains(peer.socket())).forEach(Peer::read);
    return true;
  }

  private boolean flush() {
    boolean all = true;
    for (Peer peer : peers) {
      all &= peer.flush();
    }
    return all;
  }

  /** Says goodbye to every peer that will listen within a second, and ends the thread. */
  @Override
  public void close() {
    try {
      peers.forEach(Peer::sayGoodbye);
      boolean _ = Polling.until(this::flush, GOODBYE_NANOS);
    } finally {
      peers.forEach(Peer::hangUp);
      Threads.join(thread);
    }
  }
}
