package io.jccl.transport;

import io.jccl.memory.FifoSlots;
import io.jccl.rdma.RdmaSlots;
import io.jccl.rdma.RdmaStream;
import org.jspecify.annotations.Nullable;

/**
 * Moves a FIFO's messages over an {@link RdmaLink}, slot to slot once the receiver has said where
 * its slots are. Until then they use the link's stream, so that a short send need not wait for its
 * receiver's first call. They stay there if the link falls back to TCP, or if either end cannot
 * register its slots.
 */
final class RdmaSlotLink implements SlotLink {
  private final RdmaLink link;
  private final FifoSlots slots;
  private final boolean sends;
  private final StreamSlotLink overStream;
  private @Nullable RdmaSlots direct;
  private boolean isDirect;

  RdmaSlotLink(RdmaLink link, FifoSlots slots, boolean sends, StreamSlotLink overStream) {
    this.link = link;
    this.slots = slots;
    this.sends = sends;
    this.overStream = overStream;
  }

  @Override
  public boolean poll() {
    if (slots.finished() == slots.offered() && isFlushed()) {
      return false;
    }
    if (direct == null) {
      RdmaStream stream = link.resolvedStream();
      if (stream == null) {
        return link.isSocket() && overStream.poll();
      }
      direct = stream.openSlots(slots, sends);
    }
    link.armIfSleeping();
    if (!isDirect && !direct.canTakeOver()) {
      return overStream.poll();
    }
    isDirect = isDirect || overStream.finishStarted();
    return isDirect && direct.poll();
  }

  /** A message that goes slot to slot is finished only once it has been acknowledged. */
  @Override
  public boolean isFlushed() {
    return overStream.isFlushed();
  }
}
