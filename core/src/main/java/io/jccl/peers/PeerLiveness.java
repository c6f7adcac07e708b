package io.jccl.peers;

/** What a rank in an {@code ConsensusRules} knows of a peer. */
public enum PeerLiveness {
  /** Its machine answers, or has not been asked yet. */
  REACHABLE,

  /** Connections to it are refused, reset or unanswered. It may be alive behind a firewall. */
  UNREACHABLE,

  /** Its process has certainly ended, but it may have gone on in a successor before that. */
  DEAD,

  /**
   * It has certainly died, closed or withdrawn, and the last ballot that it ever showed is known.
   */
  GONE
}
