package io.jccl.cuda;

import io.jccl.peers.RankLayout;
import io.jccl.program.Program;
import java.util.Arrays;
import java.util.IntSummaryStatistics;

/**
 * Where things lie in a rank's window, which is the same for all ranks and on the GPU as on the
 * host: a box for each seat of the machine and channel, then slots for what each other seat sends.
 *
 * @param seats the most ranks that a machine has
 */
record FifoLayout(int seats, long collectiveSlot, long transferSlot) {
  private static final long FOR_COLLECTIVES = 32 << 20;
  private static final long FOR_TRANSFERS = 16 << 20;

  /** Of pinned memory, for both ways and both channels, to all ranks of other machines. */
  private static final long FOR_NETWORK = 128 << 20;

  private static final long SMALLEST_SLOT = 16 << 10;
  private static final long LARGEST_NETWORK_SLOT = 2 << 20;

  static FifoLayout of(RankLayout layout) {
    IntSummaryStatistics seats = Arrays.stream(layout.seats()).summaryStatistics();
    long near = Program.SLOTS * Math.max(1L, seats.getMax() - 1);
    long far = 4L * Program.SLOTS * (layout.size() - seats.getMin());
    long most = far == 0 ? Long.MAX_VALUE : Math.min(FOR_NETWORK / far, LARGEST_NETWORK_SLOT);
    return new FifoLayout(
        seats.getMax(),
        slot(Math.min(FOR_COLLECTIVES / near, most)),
        slot(Math.min(FOR_TRANSFERS / near, most)));
  }

  /** For threads that read all but short messages where they lie. */
  FifoLayout shrunk() {
    return new FifoLayout(seats, KernelWorkList.LONGEST_COPIED, KernelWorkList.LONGEST_COPIED);
  }

  private static long slot(long bytes) {
    return Math.max(SMALLEST_SLOT, bytes & -SMALLEST_SLOT);
  }

  long slotBytes(int channel) {
    return channel == FifoEndpoint.COLLECTIVES ? collectiveSlot : transferSlot;
  }

  /** The slots of both channels, for one way. */
  long bytesForAPeer() {
    return Program.SLOTS * (collectiveSlot + transferSlot);
  }

  /** Where, in those, a channel's begin. */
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
