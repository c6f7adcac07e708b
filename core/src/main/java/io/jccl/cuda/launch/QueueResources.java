package io.jccl.cuda.launch;

import io.jccl.memory.Allocation;
import java.util.function.Consumer;
import java.util.function.IntPredicate;

/** Lets launchers tell a rank's call queues what their kernels occupy. */
public interface QueueResources {
  /**
   * Returns the blocks that other launches may keep waiting on the GPU, but for the given queues'.
   */
  int blocksBeside(IntPredicate isOwnQueue);

  /** Records the blocks of a launch, which is eager or being captured. */
  void recordBlocks(int queue, long sequence, int blocks);

  /** Takes ownership of memory that a launch reads. */
  void adopt(Allocation memory, int queue, long sequence);

  /** Returns what takes ownership of memory for the graph that is being captured. */
  Consumer<Allocation> capturingGraph();
}
