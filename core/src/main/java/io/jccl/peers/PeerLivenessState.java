package io.jccl.peers;

/** What a rank in a consensus round knows about whether a peer is alive. */
public enum PeerLivenessState {
  /** The peer's machine answers, or has not been contacted yet. */
  REACHABLE,

  /**
   * Connections to the peer are refused, reset or unanswered. It may be alive behind a firewall.
   */
  UNREACHABLE,

  /** The peer's process has certainly ended, but may have joined a successor communicator first. */
  DEAD,

  /** The peer has certainly died, closed or withdrawn, and its final consensus state is known. */
  GONE
}
