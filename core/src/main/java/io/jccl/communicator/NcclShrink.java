package io.jccl.communicator;

import io.jccl.Communicator;
import java.util.BitSet;

/** NCCL's kind of shrink, for {@code libnccl.so.2}: the ranks that stay say who does not. */
public final class NcclShrink {
  private NcclShrink() {}

  /**
   * Like {@link Communicator#shrink}, but never waits for the excluded ranks, and leaves a healthy
   * parent so. No other thread may make a call on the parent meanwhile, or close it.
   */
  public static Communicator shrink(Communicator parent, BitSet excluded) {
    return ((CommunicatorImpl) parent).reconfiguration().shrinkWithout(excluded);
  }
}
