package io.jccl.cuda;

import io.jccl.peers.RankLayout;
import io.jccl.program.Program;
import java.util.Arrays;
import java.util.IntSummaryStatistics;

/**
 * The layout of a rank's FIFO region, which is the same for all ranks, and in GPU and host memory.
 * The region has a control block for each local rank and FIFO kind, followed by the slots for the
 * messages from each other local rank.
 *
 * @param localSize the largest number of ranks on one machine
 */
record FifoLayout(int localSize, long collectiveSlot, long transferSlot) {
  private static final long COLLECTIVE_BUDGET_BYTES = 32 << 20;
  private static final long TRANSFER_BUDGET_BYTES = 16 << 20;

  /** The pinned memory for both directions and both FIFO kinds, to all ranks of other machines. */
  private static final long NETWORK_BUDGET_BYTES = 128 << 20;

  private static final long MIN_SLOT_BYTES = 16 << 10;
  private static final long MAX_NETWORK_SLOT_BYTES = 2 << 20;

  static FifoLayout of(RankLayout layout) {
    IntSummaryStatistics localSize = Arrays.stream(layout.ranksPerMachine()).summaryStatistics();
    long localSlots = Program.SLOTS * Math.max(1L, localSize.getMax() - 1);
    long networkSlots = 4L * Program.SLOTS * (layout.size() - localSize.getMin());
    long maxSlotBytes =
        networkSlots == 0
            ? Long.MAX_VALUE
            : Math.min(NETWORK_BUDGET_BYTES / networkSlots, MAX_NETWORK_SLOT_BYTES);
    return new FifoLayout(
        localSize.getMax(),
        slot(Math.min(COLLECTIVE_BUDGET_BYTES / localSlots, maxSlotBytes)),
        slot(Math.min(TRANSFER_BUDGET_BYTES / localSlots, maxSlotBytes)));
  }

  /** Returns a layout with small slots, for threads that read all but short messages in place. */
  FifoLayout shrunk() {
    return new FifoLayout(
        localSize, KernelWorkList.MAX_COPIED_BYTES, KernelWorkList.MAX_COPIED_BYTES);
  }

  private static long slot(long bytes) {
    return Math.max(MIN_SLOT_BYTES, bytes & -MIN_SLOT_BYTES);
  }

  long slotBytes(int fifoKind) {
    return fifoKind == FifoEndpoint.COLLECTIVES ? collectiveSlot : transferSlot;
  }

  /** Returns the size of the slots of both FIFO kinds, for one direction. */
  long bytesPerPeer() {
    return Program.SLOTS * (collectiveSlot + transferSlot);
  }

  /** Returns the offset of one FIFO kind's slots within one peer's slots. */
  long startOf(int fifoKind) {
    return fifoKind == FifoEndpoint.COLLECTIVES ? 0 : Program.SLOTS * collectiveSlot;
  }

  long controlBlock(int fifoKind, int localRank) {
    return (2L * localRank + fifoKind) * FifoControlBlock.BYTES;
  }

  long slots(int fifoKind, int owner, int sender) {
    return bytes(false)
        + (sender > owner ? sender - 1 : sender) * bytesPerPeer()
        + startOf(fifoKind);
  }

  long bytes(boolean withSlots) {
    return ((controlBlock(0, localSize) + 4095) & -4096)
        + (withSlots ? (localSize - 1) * bytesPerPeer() : 0);
  }
}
