package io.jccl.cli.perf;

import io.jccl.Buffer;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;

/**
 * An endless periodic sequence of elements. Because it repeats, host and GPU buffers of any size
 * can be filled and compared with bulk copies. A <i>phase</i> is an index into the sequence.
 */
final class RepeatingPattern {
  /**
   * The period is prime, so that data that is shifted by any usual chunk or part size does not
   * match.
   */
  static final int PERIOD = 1021;

  /**
   * The number of elements that are copied at a time: a whole number of periods that fits in the
   * cache.
   */
  private static final int CHUNK = 32 * PERIOD;

  private final PerfType type;
  private final byte[] bytes;

  /**
   * Creates the sequence that repeats these {@link #PERIOD} elements, which are given as raw bits.
   */
  RepeatingPattern(PerfType type, long[] period) {
    this.type = type;
    ByteBuffer elements =
        ByteBuffer.allocate((CHUNK + PERIOD) * type.bytes()).order(ByteOrder.nativeOrder());
    for (long bits : period) {
      switch (type.bytes()) {
        case Byte.BYTES -> elements.put((byte) bits);
        case Short.BYTES -> elements.putShort((short) bits);
        case Integer.BYTES -> elements.putInt((int) bits);
        default -> elements.putLong(bits);
      }
    }
    bytes = elements.array();
    while (elements.hasRemaining()) {
      elements.put(bytes, 0, PERIOD * type.bytes());
    }
  }

  void fill(Buffer target, long phase) {
    Buffer source = view(bytes);
    for (long at = 0; at < target.count(); at += CHUNK) {
      long count = Math.min(CHUNK, target.count() - at);
      source.slice(phase % PERIOD, count).copyTo(target.slice(at, count));
    }
  }

  /** Returns how many of a buffer's elements differ from the sequence in any bit. */
  long countWrong(Buffer actual, long phase) {
    byte[] chunk = new byte[(int) Math.min(CHUNK, actual.count()) * type.bytes()];
    long wrong = 0;
    for (long at = 0; at < actual.count(); at += CHUNK) {
      int count = (int) Math.min(CHUNK, actual.count() - at);
      actual.slice(at, count).copyTo(view(chunk).slice(0, count));
      wrong += countWrong(chunk, count, (int) (phase % PERIOD));
    }
    return wrong;
  }

  private int countWrong(byte[] chunk, int count, int phase) {
    int size = type.bytes();
    int wrong = 0;
    for (int next = 0; next < count; wrong++) {
      int offset =
          Arrays.mismatch(
              chunk,
              next * size,
              count * size,
              bytes,
              (phase + next) * size,
              (phase + count) * size);
      if (offset < 0) {
        break;
      }
      next += offset / size + 1;
    }
    return wrong;
  }

  private Buffer view(byte[] elements) {
    return Buffer.of(MemorySegment.ofArray(elements), type.dataType);
  }
}
