package io.jccl.bench;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.lang.foreign.ValueLayout.JAVA_SHORT;

import io.jccl.Buffer;
import io.jccl.DataType;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.function.LongToDoubleFunction;
import java.util.stream.IntStream;

/**
 * Elements that repeat with a prime period, so that a misplaced chunk shows, and so that every
 * element of a large buffer is written and checked at the speed of a copy.
 */
record Pattern(DataType type, LongToDoubleFunction valueAt) {
  private static final int PERIOD = 251;

  /** The elements that are checked at a time: whole periods. */
  private static final int PIECE = 2048 * PERIOD;

  /**
   * A rank's input. Narrow types get 0 to 2, whose results for two ranks they all hold exactly. The
   * others get 0 to 60, whose sums for four ranks stay exact when compressed to bfloat16.
   */
  static Pattern input(DataType type, int rank) {
    int limit = type.byteSize() < Float.BYTES ? 3 : 61;
    return new Pattern(type, index -> (double) ((index + rank) % PERIOD % limit));
  }

  /** The reduction of all ranks' inputs. */
  static Pattern reduced(DataType type, Reduction reduction, int ranks) {
    return new Pattern(
        type,
        index ->
            reduction.of(
                IntStream.range(0, ranks).mapToDouble(rank -> input(type, rank).at(index)), type));
  }

  /** This pattern without its first elements. */
  Pattern from(long offset) {
    return new Pattern(type, index -> at(offset + index));
  }

  void write(Buffer buffer) {
    repeat(head(buffer), buffer);
  }

  /** Sets every bit, which no pattern does. */
  static void spoil(Buffer buffer) {
    long bytes = Math.min(PERIOD, buffer.count()) * buffer.type().byteSize();
    repeat(MemorySegment.ofArray(new long[PERIOD]).asSlice(0, bytes).fill((byte) 0xff), buffer);
  }

  private static void repeat(MemorySegment head, Buffer buffer) {
    Buffer first = Buffer.of(head, buffer.type());
    first.copyTo(buffer.slice(0, first.count()));
    for (long done = first.count(); done < buffer.count(); done *= 2) {
      long count = Math.min(done, buffer.count() - done);
      buffer.slice(0, count).copyTo(buffer.slice(done, count));
    }
  }

  /** Throws unless every element of the buffer, which may be on a GPU, is this pattern's. */
  void check(Buffer buffer, String what) {
    long most = Math.min(buffer.count(), PIECE);
    try (Arena arena = Arena.ofConfined()) {
      Buffer expected = Buffer.of(arena.allocate(most * type.byteSize(), Long.BYTES), type);
      Buffer found = Buffer.of(arena.allocate(most * type.byteSize(), Long.BYTES), type);
      write(expected);
      for (long done = 0; done < buffer.count(); done += most) {
        long count = Math.min(most, buffer.count() - done);
        buffer.slice(done, count).copyTo(found.slice(0, count));
        long wrong = found.slice(0, count).segment().mismatch(expected.slice(0, count).segment());
        if (wrong >= 0) {
          long index = done + wrong / type.byteSize();
          throw new IllegalStateException(
              "wrong result of %s: element %d is not %s".formatted(what, index, at(index)));
        }
      }
    }
  }

  private double at(long index) {
    return valueAt.applyAsDouble(index);
  }

  /** The first period, or as much of it as the buffer holds. */
  private MemorySegment head(Buffer buffer) {
    MemorySegment period = MemorySegment.ofArray(new long[PERIOD]);
    for (int index = 0; index < PERIOD; index++) {
      store(period, index, (float) at(index));
    }
    return period.asSlice(0, Math.min(PERIOD, buffer.count()) * type.byteSize());
  }

  /** The value is exact in the type, so narrowing only drops zero bits. */
  private void store(MemorySegment to, int index, float value) {
    int bits = Float.floatToRawIntBits(value);
    switch (type) {
      case INT8, UINT8 -> to.setAtIndex(JAVA_BYTE, index, (byte) value);
      case INT32, UINT32 -> to.setAtIndex(JAVA_INT, index, (int) value);
      case INT64, UINT64 -> to.setAtIndex(JAVA_LONG, index, (long) value);
      case FLOAT32 -> to.setAtIndex(JAVA_FLOAT, index, value);
      case FLOAT64 -> to.setAtIndex(JAVA_DOUBLE, index, value);
      case FLOAT16 -> to.setAtIndex(JAVA_SHORT, index, Float.floatToFloat16(value));
      case BFLOAT16 -> to.setAtIndex(JAVA_SHORT, index, (short) (bits >> 16));
      case FLOAT8_E5M2 ->
          to.setAtIndex(JAVA_BYTE, index, (byte) (Float.floatToFloat16(value) >> 8));
      // Three bits of mantissa stay, and the exponent's bias falls from 127 to 7.
      case FLOAT8_E4M3 ->
          to.setAtIndex(JAVA_BYTE, index, (byte) Math.max(0, (bits >> 20) - (120 << 3)));
    }
  }
}
