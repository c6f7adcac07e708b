package io.jccl.cuda.plan;

import io.jccl.cuda.abi.KernelLimits;
import io.jccl.peers.RankLayout;
import io.jccl.plan.LinkModel;
import io.jccl.program.GpuTopology;
import io.jccl.program.Program;
import java.util.List;

/**
 * What the ranks of a communicator have agreed about their links.
 *
 * @param rings for each channel, all ranks in the order of its ring
 * @param network the links between machines; ignored on one machine
 * @param waitsOnStreams whether some rank is in stream-wait mode
 */
public record ProgramLinks(
    RankLayout layout,
    List<List<Integer>> rings,
    LinkModel local,
    LinkModel network,
    boolean waitsOnStreams) {
  /** Whether all FIFOs have packets. */
  public boolean havePackets() {
    return layout.machines() == 1 && !waitsOnStreams;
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
