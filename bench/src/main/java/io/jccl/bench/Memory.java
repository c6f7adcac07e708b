package io.jccl.bench;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.DataType;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/** The kinds of buffer. */
enum Memory {
  /** Native segments, page-aligned like the peers' buffers. */
  PLAIN,
  /** From {@link Communicator#allocate}: on the rank's GPU, if it has one. */
  SHARED,
  /** Java arrays of the type's own width. */
  ARRAY;

  private static final int PAGE = 4096;

  Buffer allocate(Communicator comm, Arena arena, DataType type, long count) {
    return switch (this) {
      case PLAIN -> Buffer.of(arena.allocate(count * type.byteSize(), PAGE), type);
      case SHARED -> comm.allocate(type, count);
      case ARRAY -> Buffer.of(array(type, Math.toIntExact(count)), type);
    };
  }

  private static MemorySegment array(DataType type, int count) {
    return switch (type) {
      case INT8, UINT8, FLOAT8_E4M3, FLOAT8_E5M2 -> MemorySegment.ofArray(new byte[count]);
      case FLOAT16, BFLOAT16 -> MemorySegment.ofArray(new short[count]);
      case INT32, UINT32 -> MemorySegment.ofArray(new int[count]);
      case INT64, UINT64 -> MemorySegment.ofArray(new long[count]);
      case FLOAT32 -> MemorySegment.ofArray(new float[count]);
      case FLOAT64 -> MemorySegment.ofArray(new double[count]);
    };
  }
}
