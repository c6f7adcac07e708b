package io.jccl.bench;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.lang.foreign.ValueLayout.JAVA_SHORT;

import io.jccl.Buffer;
import io.jccl.DataType;
import java.lang.foreign.MemorySegment;
import java.util.function.LongToDoubleFunction;
import java.util.stream.IntStream;

/**
 * Elements that repeat with a prime period, so that a misplaced chunk shows, and so that every
 * element of a large buffer is written and checked at the speed of a copy.
 */
record Pattern(DataType type, LongToDoubleFunction valueAt) {
  private static final int PERIOD = 251;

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
    MemorySegment bytes = buffer.segment();
    MemorySegment head = head(buffer);
    bytes.copyFrom(head);
    for (long done = head.byteSize(); done < bytes.byteSize(); done *= 2) {
      MemorySegment.copy(bytes, 0, bytes, done, Math.min(done, bytes.byteSize() - done));
    }
  }

  /** Throws unless every element of the buffer is this pattern's. */
  void check(Buffer buffer, String what) {
    MemorySegment bytes = buffer.segment();
    MemorySegment head = head(buffer);
    long inHead = bytes.asSlice(0, head.byteSize()).mismatch(head);
    MemorySegment rest = bytes.asSlice(head.byteSize());
    long inRest = bytes.asSlice(0, rest.byteSize()).mismatch(rest);
    if (inHead >= 0 || inRest >= 0) {
      long index = (inHead >= 0 ? inHead : head.byteSize() + inRest) / type.byteSize();
      throw new IllegalStateException(
          "wrong result of %s: element %d is not %s".formatted(what, index, at(index)));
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
