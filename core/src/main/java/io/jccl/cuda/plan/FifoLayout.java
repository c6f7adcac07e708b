package io.jccl.cuda.plan;

import static io.jccl.cuda.abi.KernelLimits.PACKET_BYTES;

import io.jccl.cuda.abi.FifoEndpoint;
import io.jccl.program.Program;

/**
 * The sizes of the FIFO slots between local peers, which are the same on all machines. {@link
 * NetworkSlots} has those between machines.
 *
 * @param slotPackets the size of a slot of the low-latency protocol
 */
public record FifoLayout(int collectiveSlot, int transferSlot, int slotPackets) {
  // What a rank's FIFOs from all local peers may take together.
  private static final long PROGRAM_BUDGET_BYTES = 32 << 20;
  private static final long UNEVEN_BUDGET_BYTES = 8 << 20;
  private static final long TRANSFER_BUDGET_BYTES = 16 << 20;
  private static final long PACKET_BUDGET_BYTES = 8 << 20;

  private static final int MIN_SLOT_BYTES = 16 << 10;

  /** A longer transfer is faster with zero-copy, although that takes a second trip. */
  private static final int MAX_PACKET_SLOT_BYTES = 512 << 10;

  /**
   * Returns the layout for ranks that may run programs.
   *
   * @param areas the largest {@link AreaPlacement#areasPerBudget} of any machine
   * @param inPackets whether programs may run in packets, which then hold all hops of a ring
   */
  public static FifoLayout forPrograms(GridSizer grid, int areas, boolean inPackets) {
    long slots = (long) Program.SLOTS * areas;
    return new FifoLayout(
        slot(PROGRAM_BUDGET_BYTES / slots),
        slot(TRANSFER_BUDGET_BYTES / slots),
        packets((inPackets ? 2 : 1) * PACKET_BUDGET_BYTES, areas, grid));
  }

  /**
   * Returns the layout for the ranks of one machine whose collectives are all direct. Only an
   * uneven all-to-all then uses the FIFOs for collectives.
   */
  public static FifoLayout forTransfers(GridSizer grid, int areas) {
    long slots = (long) Program.SLOTS * areas;
    return new FifoLayout(
        slot(scaled(UNEVEN_BUDGET_BYTES, grid) / slots),
        Math.max(4 * MIN_SLOT_BYTES, slot(scaled(TRANSFER_BUDGET_BYTES, grid) / slots)),
        packets(PACKET_BUDGET_BYTES, areas, grid));
  }

  /** Ranks that get fewer blocks, because their GPU is small or shared, need less memory too. */
  static long scaled(long budgetBytes, GridSizer grid) {
    return budgetBytes
        * Math.min(grid.blocksWithoutUserLimit(), GridSizer.DEFAULT_BLOCKS)
        / GridSizer.DEFAULT_BLOCKS;
  }

  /** A rank's area for itself has packets too. */
  private static int packets(long budgetBytes, int areas, GridSizer grid) {
    long bytes = scaled(budgetBytes, grid) / Program.SLOTS / (areas + 1);
    return slot(Math.min(bytes, MAX_PACKET_SLOT_BYTES)) / PACKET_BYTES;
  }

  private static int slot(long bytes) {
    return (int) Math.max(MIN_SLOT_BYTES, bytes & -MIN_SLOT_BYTES);
  }

  public int slotBytes(int fifoKind) {
    return fifoKind == FifoEndpoint.COLLECTIVES ? collectiveSlot : transferSlot;
  }

  /** Returns the size of the slots of both FIFO kinds, for one direction. */
  public long bytesPerPeer() {
    return Program.SLOTS * ((long) collectiveSlot + transferSlot);
  }

  /** Returns the offset of one FIFO kind's slots within one peer's slots. */
  public long startOf(int fifoKind) {
    return fifoKind == FifoEndpoint.COLLECTIVES ? 0 : (long) Program.SLOTS * collectiveSlot;
  }
}
