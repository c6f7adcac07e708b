package io.jccl.communicator;

import io.jccl.Communicator;
import io.jccl.Config;
import org.jspecify.annotations.Nullable;

/** Implements NCCL's form of split for {@code libnccl.so.2}, which takes a configuration. */
public final class NcclSplit {
  private NcclSplit() {}

  /**
   * Like {@link Communicator#split}, but the new communicator has this configuration. It must have
   * the parent's GPU, and the same settings for shared memory.
   */
  public static @Nullable Communicator split(
      Communicator parent, int color, int key, Config config) {
    return ((CommunicatorImpl) parent).split(color, key, config);
  }
}
