package io.jccl.cuda;

import io.jccl.peers.RankLayout;
import io.jccl.program.Program;
import java.util.Arrays;
import java.util.IntSummaryStatistics;

/**
 * The layout of a rank's FIFO region, which is the same for all ranks, and in GPU and host memory.
 * The region has a control block for each local rank and channel, followed by the slots for the
 * messages from each other local rank.
 *
 * @param seats the largest number of ranks on one machine
 */
record FifoLayout(int seats, long collectiveSlot, long transferSlot) {
  private static final long FOR_COLLECTIVES = 32 << 20;
  private static final long FOR_TRANSFERS = 16 << 20;

  /** The pinned memory for both directions and both channels, to all ranks of other machines. */
  private static final long FOR_NETWORK = 128 << 20;

  private static final long SMALLEST_SLOT = 16 << 10;
  private static final long LARGEST_NETWORK_SLOT = 2 << 20;

  static FifoLayout of(RankLayout layout) {
    IntSummaryStatistics seats = Arrays.stream(layout.ranksPerMachine()).summaryStatistics();
    long near = Program.SLOTS * Math.max(1L, seats.getMax() - 1);
    long far = 4L * Program.SLOTS * (layout.size() - seats.getMin());
    long most = far == 0 ? Long.MAX_VALUE : Math.min(FOR_NETWORK / far, LARGEST_NETWORK_SLOT);
    return new FifoLayout(
        seats.getMax(),
        slot(Math.min(FOR_COLLECTIVES / near, most)),
        slot(Math.min(FOR_TRANSFERS / near, most)));
  }

  /** Returns a layout with small slots, for threads that read all but short messages in place. */
  FifoLayout shrunk() {
    return new FifoLayout(seats, KernelWorkList.LONGEST_COPIED, KernelWorkList.LONGEST_COPIED);
  }

  private static long slot(long bytes) {
    return Math.max(SMALLEST_SLOT, bytes & -SMALLEST_SLOT);
  }

  long slotBytes(int channel) {
    return channel == FifoEndpoint.COLLECTIVES ? collectiveSlot : transferSlot;
  }

  /** Returns the size of the slots of both channels, for one direction. */
  long bytesForAPeer() {
    return Program.SLOTS * (collectiveSlot + transferSlot);
  }

  /** Returns the offset of a channel's slots within one peer's slots. */
  long startOf(int channel) {
    return channel == FifoEndpoint.COLLECTIVES ? 0 : Program.SLOTS * collectiveSlot;
  }

  long box(int channel, int seat) {
    return (2L * seat + channel) * FifoControlBlock.BYTES;
  }

  long slots(int channel, int owner, int sender) {
    return bytes(false)
        + (sender > owner ? sender - 1 : sender) * bytesForAPeer()
        + startOf(channel);
  }

  long bytes(boolean withSlots) {
    return ((box(0, seats) + 4095) & -4096) + (withSlots ? (seats - 1) * bytesForAPeer() : 0);
  }
}
