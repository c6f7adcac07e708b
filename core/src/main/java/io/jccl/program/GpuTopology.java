package io.jccl.program;

import java.util.List;

/**
 * What a communicator's programs run on. It is the same for all of its ranks.
 *
 * @param rings for each channel, all ranks in the order of its ring
 * @param isMesh whether all ranks can talk to all others at once, and lose nothing to a ring
 * @param slotBytes the longest message that every FIFO takes
 */
public record GpuTopology(
    List<List<Integer>> rings, boolean spansMachines, boolean isMesh, long slotBytes) {
  int size() {
    return rings.getFirst().size();
  }
}
