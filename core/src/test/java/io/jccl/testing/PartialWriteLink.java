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
  private static final int LENGTH_BOUND = 20;

  private final MemorySegment stream;
  private final SplittableRandom random;
  private long written;
  private long consumed;

  public PartialWriteLink(int capacity, long seed) {
    stream = MemorySegment.ofArray(new byte[capacity]);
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
  public int write(HostBuffer from, long offset, int bytes) {
    int length = Math.min(bytes, random.nextInt(LENGTH_BOUND));
    MemorySegment.copy(from.memory(), offset, stream, written, length);
    written += length;
    return length;
  }

  @Override
  public boolean flush() {
    return true;
  }

  @Override
  public int read(HostBuffer into, long offset, int bytes) {
    int length = (int) Math.min(Math.min(bytes, unread()), random.nextInt(LENGTH_BOUND));
    MemorySegment.copy(stream, consumed, into.memory(), offset, length);
    consumed += length;
    return length;
  }
}
