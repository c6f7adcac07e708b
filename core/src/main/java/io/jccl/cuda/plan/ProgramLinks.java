package io.jccl.cuda.plan;

import io.jccl.cuda.abi.KernelLimits;
import io.jccl.peers.RankLayout;
import io.jccl.plan.LinkModel;
import io.jccl.program.GpuTopology;
import io.jccl.program.Program;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.stream.IntStream;

/**
 * What the ranks of a communicator have agreed about their links.
 *
 * @param rings for each channel, all ranks in the order of its ring
 * @param trees the orders that the search has found for trees on one machine, unless its GPUs form
 *     a full mesh
 * @param network the links between machines; ignored on one machine
 * @param waitsOnStreams whether some rank is in stream-wait mode
 */
public record ProgramLinks(
    RankLayout layout,
    List<List<Integer>> rings,
    List<List<Integer>> trees,
    LinkModel local,
    LinkModel network,
    boolean waitsOnStreams) {
  /** Whether all FIFOs have packets. */
  public boolean havePackets() {
    return layout.machines() == 1 && !waitsOnStreams;
  }

  /** A FIFO has room for the messages of two trees. */
  private List<List<Integer>> linesThatFit() {
    List<List<Integer>> lines = new ArrayList<>();
    List<Set<Integer>> used = new ArrayList<>();
    for (List<Integer> tree : trees) {
      List<Set<Integer>> pairs =
          IntStream.range(1, tree.size())
              .mapToObj(i -> Set.of(tree.get(i - 1), tree.get(i)))
              .toList();
      if (pairs.stream().allMatch(pair -> Collections.frequency(used, pair) < 2)) {
        lines.add(tree);
        used.addAll(pairs);
      }
    }
    return lines;
  }

  /** Returns the topology of programs that run on these links, with some grid and local FIFOs. */
  public GpuTopology topology(GridSizer grid, FifoLayout fifos) {
    NetworkSlots slots = new NetworkSlots(layout);
    boolean spansMachines = layout.machines() > 1;
    // Packets are twice as long as their data, which costs more over PCIe.
    int packetSlots = !havePackets() ? 0 : local.isPcie() ? 1 : Program.SLOTS;
    return new GpuTopology(
        layout,
        rings,
        linesThatFit(),
        local,
        spansMachines ? network : local,
        new GpuTopology.SlotSizes(
            fifos.collectiveSlot(),
            slots.neighborBytes(),
            slots.railBytes(),
            slots.anyPeerBytes(),
            fifos.slotPackets() * KernelLimits.PACKET_DATA_BYTES,
            packetSlots),
        grid.blockLimit());
  }
}
