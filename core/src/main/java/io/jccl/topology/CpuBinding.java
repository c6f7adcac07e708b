package io.jccl.topology;

import io.jccl.os.Affinity;
import java.util.BitSet;

/**
 * Binds the calling thread to a set of cores until it is closed. Memory that the thread first
 * touches meanwhile comes from the NUMA node of those cores, and threads that it starts inherit the
 * affinity.
 */
public final class CpuBinding implements AutoCloseable {
  private final BitSet before;
  private final boolean bound;

  /** Returns a binding that leaves the affinity unchanged. */
  public static CpuBinding none() {
    return new CpuBinding(new BitSet(), false);
  }

  /**
   * Binds to the given cores. Unless {@code ignoreAffinity} is set, only cores in the thread's
   * current affinity are used.
   */
  CpuBinding(BitSet near, boolean mayLeave) {
    before = near.isEmpty() ? near : Affinity.get();
    BitSet cores = (BitSet) near.clone();
    if (!mayLeave) {
      cores.and(before);
    }
    bound = !before.isEmpty() && !cores.isEmpty() && Affinity.set(cores);
  }

  @Override
  public void close() {
    if (bound) {
      Affinity.set(before);
    }
  }
}
