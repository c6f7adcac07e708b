package io.jccl.transport;

import io.jccl.DataType;
import io.jccl.memory.HostBuffer;
import java.lang.foreign.MemorySegment;

/**
 * Messages in order, both ways between two ranks. Each is a header, which is a call's signature and
 * count, then data whose length both ends know, then a trailer. Nothing here waits, not even for
 * the connection: a method that returns false is called again. A link that has ended just stops
 * moving, and the rank's health says why.
 *
 * <p>Header and trailer pad a long message, so that its data has the same place in a cache line in
 * the kernel's buffers as in the sender's. Otherwise, on AMD's Zen 3, Linux copies so slowly that
 * TCP on loopback takes 1.7 times as long.
 */
public abstract class Link {
  public static final int LINE_BYTES = 64;

  private static final int HEADER_BYTES = 2 * Long.BYTES;
  private static final long LEAST_PADDED_BYTES = 64 << 10;

  /** The count's bits from here on say how much padding follows it. */
  private static final int LEAD_SHIFT = 58;

  /** What frames the messages of one direction. */
  private static final class Frame {
    final long[] words = new long[(HEADER_BYTES + LINE_BYTES) / Long.BYTES];
    final HostBuffer buffer = HostBuffer.of(MemorySegment.ofArray(words), DataType.INT8);
    int passed;
    int trailer;

    int headerBytes() {
      return HEADER_BYTES + (int) (words[1] >>> LEAD_SHIFT);
    }

    /** Whether the header has passed; if so, makes ready for so much data. */
    boolean opens(long bytes, boolean padded) {
      if (passed < headerBytes()) {
        return false;
      }
      trailer =
          padded && bytes >= LEAST_PADDED_BYTES ? (int) -(passed + bytes) & (LINE_BYTES - 1) : 0;
      passed = 0;
      return true;
    }
  }

  private final Frame out = new Frame();
  private final Frame in = new Frame();

  /**
   * Takes up to {@code bytes}, and returns how many. It may hold them back until a flush. It may
   * also have begun on the others, so the next call must offer them again, unchanged.
   */
  public abstract int write(HostBuffer from, long at, int bytes);

  /** Sends what it can of what is held back. Returns whether that was everything. */
  public abstract boolean flush();

  /**
   * Fills in up to {@code bytes}, and returns how many. In memory that is {@linkplain
   * io.jccl.memory.Region#openToAdapters open to adapters}, the next call must ask for the others.
   */
  public abstract int read(HostBuffer into, long at, int bytes);

  /**
   * How many of the next bytes can be used at {@link #peeked}, which saves reading them; -1 if this
   * link has no such place.
   */
  public int peek() {
    return -1;
  }

  /** The address of the bytes that {@link #peek} counted. */
  public long peeked() {
    throw new UnsupportedOperationException();
  }

  /** Passes over some of the bytes that {@link #peek} counted. */
  public void skip(int bytes) {
    throw new UnsupportedOperationException();
  }

  /** Both ends say the same, once a header has passed. */
  boolean hasTrailers() {
    return true;
  }

  /** Follows the header of a message of so many bytes. */
  void beginWriting(long bytes) {}

  void beginReading(long bytes) {}

  /** Opens a message whose data, {@code bytes} in all, starts at {@code address}. */
  public final boolean writeHeader(long signature, long count, long address, long bytes) {
    long lead = bytes < LEAST_PADDED_BYTES ? 0 : (address - HEADER_BYTES) & (LINE_BYTES - 1);
    out.words[0] = signature;
    out.words[1] = count | lead << LEAD_SHIFT;
    out.passed += write(out.buffer, out.passed, out.headerBytes() - out.passed);
    boolean opened = out.opens(bytes, hasTrailers());
    if (opened) {
      beginWriting(bytes);
    }
    return opened;
  }

  public final boolean writeTrailer() {
    out.trailer -= out.trailer == 0 ? 0 : write(out.buffer, HEADER_BYTES, out.trailer);
    return out.trailer == 0;
  }

  /**
   * Opens a message of so many bytes, whose {@link #signature} and {@link #count} are then here.
   */
  public final boolean readHeader(long bytes) {
    if (in.passed < HEADER_BYTES) {
      in.passed += read(in.buffer, in.passed, HEADER_BYTES - in.passed);
    }
    if (in.passed >= HEADER_BYTES && in.passed < in.headerBytes()) {
      in.passed += read(in.buffer, in.passed, in.headerBytes() - in.passed);
    }
    boolean opened = in.opens(bytes, hasTrailers());
    if (opened) {
      beginReading(bytes);
    }
    return opened;
  }

  public final boolean readTrailer() {
    in.trailer -= in.trailer == 0 ? 0 : read(in.buffer, HEADER_BYTES, in.trailer);
    return in.trailer == 0;
  }

  /** Where in a cache line the data of the message that is being read started at its sender. */
  public final int phase() {
    return in.headerBytes() % LINE_BYTES;
  }

  public final long signature() {
    return in.words[0];
  }

  public final long count() {
    return in.words[1] & ((1L << LEAD_SHIFT) - 1);
  }
}
