package io.jccl.cuda;

import static io.jccl.cuda.abi.CallInfo.CAPTURED;

import io.jccl.cuda.launch.QueueResources;
import io.jccl.memory.Allocation;
import java.util.function.Consumer;
import java.util.function.IntPredicate;

/** Tracks the blocks and the memory that the kernels of one rank occupy. */
final class QueueResourceTracker implements QueueResources {
  private final GpuScheduler scheduler;

  QueueResourceTracker(GpuScheduler scheduler) {
    this.scheduler = scheduler;
  }

  @Override
  public int blocksBeside(IntPredicate isOwnQueue) {
    int blocks = blocksOf(scheduler, isOwnQueue);
    if (!scheduler.connections.grid.asSeparateGpus()) {
      for (GpuScheduler other : scheduler.openOnDevice) {
        blocks += other.equals(scheduler) ? 0 : blocksOf(other, _ -> false);
      }
    }
    return blocks;
  }

  private static int blocksOf(GpuScheduler rank, IntPredicate isLeftOut) {
    int blocks = 0;
    for (int i = 0; i < rank.queues.size(); i++) {
      OrderedCallQueue queue = rank.queues.get(i);
      blocks += isLeftOut.test(queue.index) ? 0 : queue.blocks();
    }
    return blocks;
  }

  @Override
  public void recordBlocks(int queue, long sequence, int blocks) {
    scheduler.queue(queue).recordBlocks(blocks, sequence == CAPTURED);
  }

  @Override
  public void adopt(Allocation memory, int queue, long sequence) {
    if (sequence == CAPTURED) {
      scheduler.graphs.adopt(memory);
    } else {
      scheduler.queue(queue).retainer.adopt(memory, sequence);
    }
  }

  @Override
  public Consumer<Allocation> capturingGraph() {
    return scheduler.graphs::adopt;
  }
}
