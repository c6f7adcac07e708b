package io.jccl.program;

/**
 * A step's use of the FIFO to or from a peer, for one message in each chunk.
 *
 * @param argument how many chunk-sized pieces the message holds or, for zero-copy, which block of
 *     the input it exposes
 */
public record FifoAccess(int peer, FifoRole role, int argument) {
  /** What a step does with a FIFO. */
  public enum FifoRole {
    /** Receives a message, whether it is in a slot or exposed. */
    IN,
    /** Fills a slot. */
    OUT,
    /** Tells the peer where to read the data in place. */
    EXPOSE,
    /** Waits until the peer is done with all messages so far. */
    DRAIN
  }

  /**
   * Returns which of a rank's endpoints it uses. A peer's two are adjacent, the receiving one
   * first.
   */
  public int endpoint() {
    return 2 * peer + (role == FifoRole.IN ? 0 : 1);
  }
}
