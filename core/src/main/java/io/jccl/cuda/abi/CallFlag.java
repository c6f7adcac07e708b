package io.jccl.cuda.abi;

/** The bits of the {@code flags} in the kernels' {@code CallInfo} and {@code DirectPlan}. */
public enum CallFlag {
  /** The factor of a pre-multiplied sum is given by its address. */
  FACTOR_IN_MEMORY,
  /** Other code may enqueue work behind the call, which must not run if the call fails. */
  HOLDS_STREAM,
  /** The stream may have waited for a peer before this kernel, and have reported a stall. */
  FOLLOWS_STREAM_WAIT,
  /** The data travel in packets. */
  LOW_LATENCY,
  /** The output has a piece from each source. */
  GATHERS,
  TWO_ROUNDS,
  /** With zero-copy, each worker makes a part of the result, and writes it to all targets. */
  SHARES_BUFFER,
  SENDS,
  /** The sender of this receive may choose zero-copy. */
  MAY_BE_EXPOSED;

  public final int bit = 1 << ordinal();

  public int bitIf(boolean isSet) {
    return isSet ? bit : 0;
  }
}
