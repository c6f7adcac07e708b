package io.jccl.testing;

import io.jccl.memory.HostBuffer;
import io.jccl.transport.Link;
import java.lang.foreign.MemorySegment;
import java.util.SplittableRandom;

/**
 * A loopback link on which each read or write moves only a few bytes, or none. A socket may behave
 * like this too, but seldom does in a test.
 */
public final class PartialWriteLink extends Link {
  private static final int MOST_BYTES = 20;

  private final MemorySegment wire;
  private final SplittableRandom random;
  private long written;
  private long consumed;

  public PartialWriteLink(int capacity, long seed) {
    wire = MemorySegment.ofArray(new byte[capacity]);
    random = new SplittableRandom(seed);
  }

  /** Returns the number of bytes written so far. */
  public long written() {
    return written;
  }

  /** Returns the number of bytes that have been written but not yet read. */
  public long unread() {
    return written - consumed;
  }

  @Override
  public int write(HostBuffer from, long at, int bytes) {
    int piece = Math.min(bytes, random.nextInt(MOST_BYTES));
    MemorySegment.copy(from.memory(), at, wire, written, piece);
    written += piece;
    return piece;
  }

  @Override
  public boolean flush() {
    return true;
  }

  @Override
  public int read(HostBuffer into, long at, int bytes) {
    int piece = (int) Math.min(Math.min(bytes, unread()), random.nextInt(MOST_BYTES));
    MemorySegment.copy(wire, consumed, into.memory(), at, piece);
    consumed += piece;
    return piece;
  }
}
