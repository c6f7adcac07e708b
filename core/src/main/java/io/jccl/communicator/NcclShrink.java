package io.jccl.communicator;

import io.jccl.Communicator;
import java.util.BitSet;

/**
 * Implements NCCL's form of shrink for {@code libnccl.so.2}, in which the remaining ranks name the
 * ranks to exclude.
 */
public final class NcclShrink {
  private NcclShrink() {}

  /**
   * Like {@link Communicator#shrink}, but never waits for the excluded ranks, and does not fail a
   * healthy parent. No other thread may make a call on the parent or close it meanwhile.
   */
  public static Communicator shrink(Communicator parent, BitSet excluded) {
    return ((CommunicatorImpl) parent).reconfiguration().shrinkWithout(excluded);
  }
}
