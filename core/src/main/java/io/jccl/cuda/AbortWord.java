package io.jccl.cuda;

import io.jccl.os.RawMemory;
import java.lang.invoke.VarHandle;

/** The word in pinned host memory by which the host ends the waits of one rank's kernels. */
record AbortWord(long address) {
  /** How long a failed call holds its stream, before its kernel fails the CUDA context. */
  static final int HOLD_SECONDS = 30;

  /** The word holds the ordinal, which only rises. */
  enum State {
    RUNNING,
    /** Kernels give up waiting. One that fails on a user's stream then holds that stream. */
    FAILED,
    /** The program knows of the failure, so kernels hold no stream. */
    RELEASED,
    /** The rank has closed. A replay that fails has nobody to tell, and fails the CUDA context. */
    CLOSED
  }

  State get() {
    return State.values()[(int) RawMemory.getAcquire(address)];
  }

  void raiseTo(State state) {
    if (state.compareTo(get()) > 0) {
      RawMemory.setRelease(address, state.ordinal());
      VarHandle.fullFence();
    }
  }
}
