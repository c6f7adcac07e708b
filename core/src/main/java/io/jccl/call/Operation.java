package io.jccl.call;

/**
 * Executes calls, one at a time, as a state machine that never blocks. The progress engine polls
 * it, and does all the waiting.
 */
public interface Operation {
  /** The result of a poll. */
  enum PollResult {
    IDLE,
    MOVED,
    DONE
  }

  /** Starts a call. The previous call must be done. */
  void start(Call call);

  /** Does a bounded amount of work. Throws if the call cannot succeed. */
  PollResult poll();

  /**
   * Returns whether the call cannot progress until {@code rank} acts. The progress engine asks this
   * after an idle poll.
   */
  boolean awaits(int rank);
}
