package io.jccl.transport;

import io.jccl.DataType;
import io.jccl.call.Call;
import io.jccl.memory.FifoSlots;
import io.jccl.memory.HostBuffer;
import java.lang.foreign.MemorySegment;

/**
 * Carries ordered messages in both directions between two ranks. A message consists of a header
 * with the call's signature, count and any fusion offer, data whose length both ends know, and a
 * trailer.
 *
 * <p>No method blocks, not even for the connection: the caller repeats a call that returns false. A
 * link that has ended just stops making progress, and the rank's failure detector reports why.
 *
 * <p>The header and trailer pad a long message, so that its data has the same offset within a cache
 * line in the kernel's buffers as in the sender's. Otherwise, on AMD's Zen 3, Linux copies so
 * slowly that TCP on loopback takes 1.7 times as long.
 */
public abstract class Link {
  public static final int CACHE_LINE_BYTES = 64;

  private static final int HEADER_BYTES = 2 * Long.BYTES;
  private static final long MIN_PADDED_BYTES = 64 << 10;

  /** The bits of the count word from this one up hold the length of the header's padding. */
  private static final int PADDING_SHIFT = 58;

  /** This bit of the count word says that a fusion offer follows it. */
  private static final long HAS_OFFER = 1L << (PADDING_SHIFT - 1);

  /** The header and trailer state of one direction. */
  private static final class Framing {
    final long[] words = new long[(HEADER_BYTES + Long.BYTES + CACHE_LINE_BYTES) / Long.BYTES];
    final HostBuffer buffer = HostBuffer.of(MemorySegment.ofArray(words), DataType.INT8);
    int headerProgress;
    int trailerLeft;

    int headerBytes() {
      return HEADER_BYTES + (hasOffer() ? Long.BYTES : 0) + (int) (words[1] >>> PADDING_SHIFT);
    }

    boolean hasOffer() {
      return (words[1] & HAS_OFFER) != 0;
    }

    /**
     * Returns whether the header is complete. If so, prepares the trailer for {@code bytes} of
     * data.
     */
    boolean finishHeader(long bytes, boolean padded) {
      if (headerProgress < headerBytes()) {
        return false;
      }
      trailerLeft =
          padded && bytes >= MIN_PADDED_BYTES
              ? (int) -(headerProgress + bytes) & (CACHE_LINE_BYTES - 1)
              : 0;
      headerProgress = 0;
      return true;
    }
  }

  private final Framing out = new Framing();
  private final Framing in = new Framing();
  private boolean isWritingHeader;

  /**
   * Accepts up to {@code bytes} bytes, and returns how many. The link may buffer them until a
   * flush. It may also have started to send the remaining bytes, so the next call must offer those
   * again, unchanged.
   */
  public abstract int write(HostBuffer from, long offset, int bytes);

  /** Sends as much buffered data as possible. Returns whether none is left. */
  public abstract boolean flush();

  /**
   * Reads up to {@code bytes} bytes, and returns how many. If the memory is {@linkplain
   * io.jccl.memory.Region#allowRdmaWrites writable by RDMA}, the next call must ask for the
   * remaining bytes.
   */
  public abstract int read(HostBuffer into, long offset, int bytes);

  /**
   * Returns how many of the next bytes can be used in place at {@link #peekAddress}, which saves a
   * copy, or -1 if this link does not support that.
   */
  public int peek() {
    return -1;
  }

  /** Returns the address of the bytes that {@link #peek} counted. */
  public long peekAddress() {
    throw new UnsupportedOperationException();
  }

  /** Consumes some of the bytes that {@link #peek} counted. */
  public void skip(int bytes) {
    throw new UnsupportedOperationException();
  }

  /**
   * Writes or reads a range from {@code progress} on, until it is done or the link blocks. Returns
   * the new progress.
   */
  final int transfer(boolean sends, HostBuffer memory, long offset, int progress, int length) {
    int reached = progress;
    for (int moved = 1; moved > 0 && reached < length; reached += moved) {
      moved =
          sends
              ? write(memory, offset + reached, length - reached)
              : read(memory, offset + reached, length - reached);
    }
    return reached;
  }

  /**
   * Returns what moves one end of a proxy's FIFO over this link, which then has no other use. A
   * link that can move messages slot to slot overrides this, and may fall back on {@code
   * overStream}.
   */
  SlotLink carry(FifoSlots slots, boolean sends, StreamSlotLink overStream) {
    return overStream;
  }

  /** Returns whether this link is known to be a TCP socket, so that more sockets may help it. */
  boolean isSocket() {
    return false;
  }

  /** Returns whether messages have trailers. Both ends agree on this once a header has passed. */
  boolean hasTrailers() {
    return true;
  }

  /** Called after the header of a message with {@code bytes} of data has been written. */
  void beginWriting(long bytes) {}

  void beginReading(long bytes) {}

  /**
   * Writes the header of a message whose {@code bytes} of data start at {@code address}. Returns
   * whether the header is complete.
   */
  public final boolean writeHeader(
      long signature, long count, long fusionOffer, long address, long bytes) {
    if (!isWritingHeader) { // the offer may be withdrawn while its header is still being written
      out.words[0] = signature;
      out.words[1] = count | (fusionOffer == Call.NO_OFFER ? 0 : HAS_OFFER);
      out.words[2] = fusionOffer;
      if (bytes >= MIN_PADDED_BYTES) {
        out.words[1] |= ((address - out.headerBytes()) & (CACHE_LINE_BYTES - 1)) << PADDING_SHIFT;
      }
    }
    out.headerProgress +=
        write(out.buffer, out.headerProgress, out.headerBytes() - out.headerProgress);
    boolean isComplete = out.finishHeader(bytes, hasTrailers());
    isWritingHeader = !isComplete;
    if (isComplete) {
      beginWriting(bytes);
    }
    return isComplete;
  }

  public final boolean writeTrailer() {
    out.trailerLeft -= out.trailerLeft == 0 ? 0 : write(out.buffer, HEADER_BYTES, out.trailerLeft);
    return out.trailerLeft == 0;
  }

  /**
   * Reads the header of a message with {@code bytes} of data. Once this returns true, {@link
   * #signature}, {@link #count} and {@link #fusionOffer} are valid.
   */
  public final boolean readHeader(long bytes) {
    if (in.headerProgress < HEADER_BYTES) {
      in.headerProgress += read(in.buffer, in.headerProgress, HEADER_BYTES - in.headerProgress);
    }
    if (in.headerProgress >= HEADER_BYTES && in.headerProgress < in.headerBytes()) {
      in.headerProgress += read(in.buffer, in.headerProgress, in.headerBytes() - in.headerProgress);
    }
    boolean isComplete = in.finishHeader(bytes, hasTrailers());
    if (isComplete) {
      beginReading(bytes);
    }
    return isComplete;
  }

  public final boolean readTrailer() {
    in.trailerLeft -= in.trailerLeft == 0 ? 0 : read(in.buffer, HEADER_BYTES, in.trailerLeft);
    return in.trailerLeft == 0;
  }

  /** Returns the offset within a cache line at which the incoming data started at its sender. */
  public final int senderAlignment() {
    return in.headerBytes() % CACHE_LINE_BYTES;
  }

  public final long signature() {
    return in.words[0];
  }

  public final long fusionOffer() {
    return in.hasOffer() ? in.words[2] : Call.NO_OFFER;
  }

  public final long count() {
    return in.words[1] & (HAS_OFFER - 1);
  }
}
