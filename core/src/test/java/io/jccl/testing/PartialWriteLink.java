package io.jccl.testing;

import io.jccl.memory.HostBuffer;
import io.jccl.transport.Link;
import java.lang.foreign.MemorySegment;
import java.util.SplittableRandom;

/** A link to itself that passes a few bytes at a time, or none, as a socket may but seldom does. */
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

  /** How many bytes have been written so far. */
  public long written() {
    return written;
  }

  /** How many of those are yet to be read. */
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
