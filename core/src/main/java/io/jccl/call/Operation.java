package io.jccl.call;

/**
 * Carries out calls, one at a time. Its state is a few cursors, and it never waits: the driver
 * polls it, and does all the waiting.
 */
public interface Operation {
  /** What a poll achieved. */
  enum Progress {
    IDLE,
    MOVED,
    DONE
  }

  /** Takes up a call, after the one before it is done. */
  void start(Call call);

  /** Does a bounded piece of work. Throws if the call cannot succeed. */
  Progress poll();

  /** Whether the call cannot go on until {@code rank} acts. Asked after an idle poll. */
  boolean awaits(int rank);
}
