package io.jccl.program;

/**
 * A step's use of the FIFO to or from a peer, for one message in each lap.
 *
 * @param argument how many cells the message holds; for a loan, which block of the input it is
 */
public record FifoAccess(int peer, Role role, int argument) {
  /** What happens at a port. */
  public enum Role {
    /** Takes a message, be it in a slot or lent. */
    IN,
    /** Fills a slot. */
    OUT,
    /** Tells the peer where to read the data in place. */
    LEND,
    /** Waits until the peer is done with all messages so far. */
    DRAIN
  }

  /** Which of a rank's ends it uses. Those of a peer lie side by side, the incoming one first. */
  public int end() {
    return 2 * peer + (role == Role.IN ? 0 : 1);
  }
}
