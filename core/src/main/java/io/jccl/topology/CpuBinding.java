package io.jccl.topology;

import io.jccl.os.Affinity;
import java.util.BitSet;

/**
 * Binds the calling thread to a set of cores until it is closed. Memory that the thread first
 * touches meanwhile comes from the NUMA node of those cores, and threads that it starts inherit the
 * affinity.
 */
public final class CpuBinding implements AutoCloseable {
  private final BitSet previousAffinity;
  private final boolean isBound;

  /** Returns a binding that leaves the affinity unchanged. */
  public static CpuBinding none() {
    return new CpuBinding(new BitSet(), false);
  }

  /**
   * Binds to the given cores. Unless {@code ignoreAffinity} is set, only cores in the thread's
   * current affinity are used.
   */
  CpuBinding(BitSet preferred, boolean ignoreAffinity) {
    previousAffinity = preferred.isEmpty() ? preferred : Affinity.get();
    BitSet cores = (BitSet) preferred.clone();
    if (!ignoreAffinity) {
      cores.and(previousAffinity);
    }
    isBound = !previousAffinity.isEmpty() && !cores.isEmpty() && Affinity.set(cores);
  }

  @Override
  public void close() {
    if (isBound) {
      Affinity.set(previousAffinity);
    }
  }
}
