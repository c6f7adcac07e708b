package io.jccl.topology;

import io.jccl.os.Affinity;
import java.util.BitSet;

/**
 * Holds the calling thread to some cores until it closes this. Memory that the thread first touches
 * meanwhile comes from their NUMA node, and threads that it starts stay on them.
 */
public final class CpuBinding implements AutoCloseable {
  private final BitSet before;
  private final boolean bound;

  /** Changes nothing. */
  public static CpuBinding none() {
    return new CpuBinding(new BitSet(), false);
  }

  /** Binds to those of the cores that the thread already has, unless it may leave these. */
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
