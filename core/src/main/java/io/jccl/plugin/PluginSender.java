package io.jccl.plugin;

import static io.jccl.plugin.StagingSlots.SLOTS;

import io.jccl.net.Connection;
import io.jccl.os.NetPluginContext;
import io.jccl.os.RawMemory;
import java.lang.foreign.MemorySegment;

/**
 * The sending end of a byte stream. It fills one slot after the other, and sends each as a message.
 */
public final class PluginSender extends PluginConnection {
  private final StagingSlots staging = new StagingSlots();
  private final int[] lengths = new int[SLOTS];

  /** The number of messages that are ready to be sent, or have been. */
  private long filled;

  /** The number of bytes in the slot that is being filled. */
  private int filling;

  PluginSender(NetPluginContext context, PluginRoute route, Connection socket) {
    super(context, route, socket, true, StagingSlots.SLOT_BYTES);
  }

  /** Copies up to {@code bytes} bytes into the slots, and returns how many. */
  public int write(MemorySegment from, long offset, int bytes) {
    synchronized (context) {
      int written = 0;
      while (written < bytes && isWritable()) {
        int piece = Math.min(bytes - written, messageBytes() - filling);
        long to = staging.addressOf(filled) + filling;
        MemorySegment.copy(from, offset + written, RawMemory.ALL_MEMORY, to, piece);
        written += piece;
        filling += piece;
        if (filling == messageBytes()) {
          finishSlot();
          tryAdvance();
        }
      }
      if (written == 0) {
        reportLoss();
      }
      return written;
    }
  }

  private boolean isWritable() {
    PluginComm open = workingComm();
    if (open == null || isEnding()) {
      return false;
    }
    if (filled - open.completed() == SLOTS) {
      tryAdvance();
    }
    return filled - open.completed() < SLOTS;
  }

  /**
   * Sends what has been written, and returns whether the plug-in has completed it all. A message
   * that is only posted might not move until the plug-in is called again.
   */
  public boolean flush() {
    synchronized (context) {
      if (filling > 0) {
        finishSlot();
      }
      tryAdvance();
      boolean isFlushed = completed() == filled || isPadding();
      if (!isFlushed) {
        reportLoss();
      }
      return isFlushed;
    }
  }

  /** Returns whether all that remains to be sent are the empty messages that end the stream. */
  private boolean isPadding() {
    return isEnding() && completed() >= ownCount();
  }

  private void finishSlot() {
    lengths[PluginComm.slotOf(filled++)] = filling;
    filling = 0;
  }

  @Override
  void prepareInBackground(PluginComm open) {
    staging.allocateOnce(open);
  }

  @Override
  void advance(PluginComm open) {
    while (isEnding() && filled < finalCount() && filled - open.completed() < SLOTS) {
      finishSlot();
    }
    boolean isAccepted = true;
    while (isAccepted && open.posted() < filled) {
      isAccepted = staging.post(open, lengths[PluginComm.slotOf(open.posted())]);
    }
    open.test();
  }

  @Override
  long stop() {
    if (filling > 0) {
      finishSlot();
    }
    return filled;
  }

  @Override
  boolean isExhausted() {
    return isPadding();
  }
}
