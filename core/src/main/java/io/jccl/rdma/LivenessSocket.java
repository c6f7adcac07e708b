package io.jccl.rdma;

import io.jccl.net.Connection;
import io.jccl.peers.RemotePeers;
import io.jccl.wait.MonotonicClock;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/**
 * Detects why an RDMA link may never progress again. A queue pair does not notice that its peer has
 * gone until it sends, so the TCP socket on which the link was set up stays open to report that.
 */
final class LivenessSocket {
  /** The time allowed for the last completions, which may arrive after the socket has closed. */
  private static final long LATE_COMPLETION_NANOS = 100_000_000;

  private final RemotePeers remotePeers;
  private final Connection socket;
  private final Adapter adapter;
  private final int rank;
  private final int peer;
  private boolean hasEnded;
  private long endedAt;
  private @Nullable String lossReason;

  LivenessSocket(RemotePeers remotePeers, Connection socket, Adapter adapter, int rank, int peer) {
    this.remotePeers = remotePeers;
    this.socket = socket;
    this.adapter = adapter;
    this.rank = rank;
    this.peer = peer;
  }

  /** Checks whether the peer has closed the socket. This takes a system call. */
  void checkSocket() {
    try {
      var _ = socket.next();
    } catch (IOException e) {
      endedAt = hasEnded ? endedAt : MonotonicClock.nanoTime();
      hasEnded = true;
      if (lossReason == null && MonotonicClock.nanoTime() - endedAt > LATE_COMPLETION_NANOS) {
        lossReason = "has closed its communicator or died";
      }
    }
  }

  /** Records an error. Only the first is kept, since later work requests just report a flush. */
  void recordFault(@Nullable String status) {
    if (lossReason == null && status != null) {
      lossReason =
          "cannot be reached by RDMA from rank %d on %s: %s"
              .formatted(rank, adapter.selected().portName(), status);
    }
  }

  /**
   * Reports any error after a poll that made no progress. Throws if this rank's own port is down.
   */
  void reportFault() {
    adapter.checkUp(rank, peer);
    if (lossReason != null) {
      remotePeers.recordLinkLoss(peer, lossReason);
    }
  }
}
