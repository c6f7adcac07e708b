package io.jccl.plugin;

import static io.jccl.plugin.StagingSlots.SLOTS;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import io.jccl.net.Connection;
import io.jccl.os.NetPluginContext;
import io.jccl.os.RawMemory;
import java.lang.foreign.MemorySegment;
import java.util.ArrayDeque;
import java.util.Queue;

/**
 * The receiving end of a byte stream. It keeps a receive posted for each free slot. If short
 * messages fill all slots and nobody reads them, the plug-in's thread moves them to a backlog, so
 * that a short send does not wait for its receiver's call.
 */
public final class PluginReceiver extends PluginConnection {
  private static final int MAX_BACKLOG_BYTES = 64 << 10;

  private final StagingSlots staging = new StagingSlots();

  /** The messages that precede those in the slots. */
  private final Queue<MemorySegment> backlog = new ArrayDeque<>();

  private long backlogBytes;

  /** The number of messages that have left their slots. */
  private long released;

  /** How many bytes of the oldest message have been read. */
  private int position;

  private boolean isPeeking;

  PluginReceiver(NetPluginContext context, PluginRoute route, Connection socket) {
    super(context, route, socket, false, StagingSlots.SLOT_BYTES);
  }

  /** Copies up to {@code bytes} received bytes, and returns how many. */
  public int read(MemorySegment into, long offset, int bytes) {
    synchronized (context) {
      isPeeking = false;
      if (!backlog.isEmpty()) {
        return readBacklog(into, offset, bytes);
      }
      int piece = Math.min(bytes, available());
      if (piece > 0) {
        MemorySegment.copy(RawMemory.ALL_MEMORY, peekAddress(), into, offset, piece);
        skip(piece);
      }
      return piece;
    }
  }

  private int readBacklog(MemorySegment into, long offset, int bytes) {
    MemorySegment oldest = backlog.element();
    int piece = (int) Math.min(bytes, oldest.byteSize() - position);
    MemorySegment.copy(oldest, position, into, offset, piece);
    position += piece;
    if (position == oldest.byteSize()) {
      backlogBytes -= backlog.remove().byteSize();
      position = 0;
    }
    return piece;
  }

  /**
   * Returns how many bytes stay at {@link #peekAddress} until the next {@link #skip} or {@link
   * #read}, or -1 if the next bytes must be read.
   */
  public int peek() {
    synchronized (context) {
      int bytes = backlog.isEmpty() ? available() : -1;
      isPeeking = bytes > 0;
      return bytes;
    }
  }

  public long peekAddress() {
    return staging.addressOf(released) + position;
  }

  /** Consumes some of the bytes that {@link #peek} counted. */
  public void skip(int bytes) {
    synchronized (context) {
      isPeeking = false;
      position += bytes;
      if (position == lengthOf(released)) {
        position = 0;
        released++;
        tryAdvance();
      }
    }
  }

  private int available() {
    if (released == completed()) {
      tryAdvance();
    }
    if (released == completed()) {
      reportLoss();
      return 0;
    }
    return lengthOf(released) - position;
  }

  @Override
  void prepareInBackground(PluginComm open) {
    staging.allocateOnce(open);
    // A sender that is closing has sent a bounded amount, and waits until all of it has arrived.
    long limit = isEnding() ? Long.MAX_VALUE : MAX_BACKLOG_BYTES;
    boolean isFull = open.completed() - released == SLOTS;
    while (isFull
        && !isPeeking
        && released < open.completed()
        && backlogBytes + open.lengthOf(released) <= limit) {
      MemorySegment message =
          RawMemory.ALL_MEMORY.asSlice(staging.addressOf(released), open.lengthOf(released++));
      if (message.byteSize() > 0) {
        backlog.add(MemorySegment.ofArray(message.toArray(JAVA_BYTE)));
        backlogBytes += message.byteSize();
      }
    }
  }

  @Override
  void advance(PluginComm open) {
    open.test();
    while (released < open.completed() && open.lengthOf(released) == 0) {
      released++;
    }
    long limit = Math.min(released + SLOTS, isEnding() ? finalCount() : Long.MAX_VALUE);
    boolean isAccepted = true;
    while (isAccepted && open.posted() < limit) {
      isAccepted = staging.post(open, messageBytes());
    }
  }

  @Override
  boolean isExhausted() {
    return hasCompletedAll();
  }
}
