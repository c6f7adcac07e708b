package io.jccl.rdma;

import io.jccl.net.Connection;
import io.jccl.peers.RemotePeers;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/**
 * Knows why a link may never move again. A queue pair does not notice that its peer has gone until
 * it sends, so the socket on which the link was set up stays open to tell.
 */
final class LivenessSocket {
  /** The last completions may be slower than the news that the peer has closed. */
  private static final long STRAGGLER_NANOS = 100_000_000;

  private final RemotePeers remotePeers;
  private final Connection socket;
  private final Adapter adapter;
  private final int rank;
  private final int peer;
  private boolean hasEnded;
  private long endedAt;
  private @Nullable String loss;

  LivenessSocket(RemotePeers remotePeers, Connection socket, Adapter adapter, int rank, int peer) {
    this.remotePeers = remotePeers;
    this.socket = socket;
    this.adapter = adapter;
    this.rank = rank;
    this.peer = peer;
  }

  /** Looks at the socket, which takes a system call. */
  void feel() {
    try {
      var _ = socket.next();
    } catch (IOException e) {
      endedAt = hasEnded ? endedAt : System.nanoTime();
      hasEnded = true;
      if (loss == null && System.nanoTime() - endedAt > STRAGGLER_NANOS) {
        loss = "has closed its communicator or died";
      }
    }
  }

  /** Keeps the first status: the requests after a failed one only say that they were flushed. */
  void noteFault(@Nullable String status) {
    if (loss == null && status != null) {
      loss =
          "cannot be reached by RDMA from rank %d on %s: %s"
              .formatted(rank, adapter.selected().place(), status);
    }
  }

  /** Follows a poll that moved nothing. Throws if the trouble is this rank's own. */
  void report() {
    adapter.checkUp(rank, peer);
    if (loss != null) {
      remotePeers.lose(peer, loss);
    }
  }
}
