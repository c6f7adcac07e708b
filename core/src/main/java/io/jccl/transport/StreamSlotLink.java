package io.jccl.transport;

import static io.jccl.memory.FifoSlots.HEADER_BYTES;

import io.jccl.DataType;
import io.jccl.memory.FifoSlots;
import io.jccl.memory.HostBuffer;
import io.jccl.os.Errors;
import io.jccl.os.RawMemory;
import java.lang.foreign.Arena;

/**
 * Moves a FIFO's messages over any {@link Link}. Each starts with a frame: its header, the length
 * of its data, and a number of {@link SocketStripes}. If that is 0, the data follow as one message
 * of the link.
 */
final class StreamSlotLink implements SlotLink {
  private static final int LENGTH = HEADER_BYTES;
  private static final int STRIPES = LENGTH + Long.BYTES;
  private static final int FRAME_BYTES = STRIPES + Long.BYTES;

  private final Link link;
  private final FifoSlots slots;
  private final boolean sends;
  private final int peer;
  private final SocketStripes stripes;
  private final HostBuffer frame =
      HostBuffer.of(Arena.ofAuto().allocate(FRAME_BYTES, Long.BYTES), DataType.INT8);

  /** The number of the message that the link is moving. Earlier ones may still be on stripes. */
  private long number = 1;

  /** How much of that message's frame and data the link has moved. */
  private int frameProgress;

  private int dataProgress;

  private boolean isLinkMessageOpen;
  private boolean isFlushed = true;
  private boolean hasMoved;

  StreamSlotLink(Link link, FifoSlots slots, boolean sends, int peer, SocketStripes stripes) {
    this.link = link;
    this.slots = slots;
    this.sends = sends;
    this.peer = peer;
    this.stripes = stripes;
  }

  @Override
  public boolean poll() {
    return moveUpTo(slots.offered());
  }

  @Override
  public boolean isFlushed() {
    return isFlushed;
  }

  /**
   * Advances only the messages that have been started. Returns whether they have all been finished
   * and flushed, so that another link can go on with the next.
   */
  boolean finishStarted() {
    moveUpTo(frameProgress == 0 ? number - 1 : number);
    return frameProgress == 0 && isFlushed && slots.finished() == number - 1;
  }

  private boolean moveUpTo(long last) {
    hasMoved = false;
    while (number <= last && move()) {
      number++;
      frameProgress = 0;
      dataProgress = 0;
      isLinkMessageOpen = false;
    }
    if (!isFlushed && frameProgress == 0) {
      isFlushed = link.flush();
    }
    hasMoved |= stripes.poll();
    while (slots.finished() + 1 < number && stripes.areDoneWith(slots.finished() + 1)) {
      slots.finishNext();
      hasMoved = true;
    }
    return hasMoved;
  }

  /** Moves more of the current message. Returns whether the link is done with it. */
  private boolean move() {
    if (frameProgress < FRAME_BYTES && !moveFrame()) {
      return false;
    }
    int length = (int) RawMemory.get(frame.start() + LENGTH);
    int stripeCount = (int) RawMemory.get(frame.start() + STRIPES);
    if (stripeCount == 0) {
      return moveData(slots.offsetOf(number), length);
    }
    stripes.start(number, length, stripeCount);
    return true;
  }

  private boolean moveFrame() {
    if (sends && frameProgress == 0) {
      int length = slots.length(number);
      slots.copyHeaderTo(number, frame.start());
      RawMemory.set(frame.start() + LENGTH, length);
      RawMemory.set(frame.start() + STRIPES, link.isSocket() ? stripes.countFor(length) : 0);
    }
    frameProgress = transfer(frame, 0, frameProgress, FRAME_BYTES);
    if (!sends && frameProgress == FRAME_BYTES) {
      checkFrame();
      slots.copyHeaderFrom(number, frame.start());
    }
    return frameProgress == FRAME_BYTES;
  }

  private void checkFrame() {
    long length = RawMemory.get(frame.start() + LENGTH);
    long stripeCount = RawMemory.get(frame.start() + STRIPES);
    if (length < 0 || length > slots.slotBytes || !stripes.accepts(stripeCount)) {
      throw Errors.system("a message from the GPU of rank " + peer + " is damaged");
    }
  }

  /** A link that is told the length can have its adapter write the data straight into the slot. */
  private boolean moveData(long offset, int length) {
    if (!isLinkMessageOpen) {
      isLinkMessageOpen =
          sends
              ? link.writeHeader(0, 0, 0, slots.memory.start() + offset, length)
              : link.readHeader(length);
    }
    if (isLinkMessageOpen) {
      dataProgress = transfer(slots.memory, offset, dataProgress, length);
    }
    return isLinkMessageOpen
        && dataProgress == length
        && (sends ? link.writeTrailer() : link.readTrailer());
  }

  /** Moves a range from {@code progress} on, until the link blocks. Returns the new progress. */
  private int transfer(HostBuffer memory, long offset, int progress, int length) {
    int reached = link.transfer(sends, memory, offset, progress, length);
    if (reached > progress) {
      hasMoved = true;
      isFlushed = !sends;
    }
    return reached;
  }
}
