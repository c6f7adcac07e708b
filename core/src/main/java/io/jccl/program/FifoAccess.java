package io.jccl.program;

/**
 * A step's use of the FIFO to or from a peer, for one message in each chunk.
 *
 * @param pieces how many pieces the message holds
 */
public record FifoAccess(int peer, FifoRole role, int pieces, Timing timing) {
  /** Whether a step receives a message, or fills a slot. */
  public enum FifoRole {
    IN,
    OUT
  }

  public boolean sends() {
    return role == FifoRole.OUT;
  }

  /**
   * Returns which of a rank's endpoints it uses. A peer's two are adjacent, the receiving one
   * first.
   */
  public int endpoint() {
    return 2 * peer + (sends() ? 1 : 0);
  }
}
