package io.jccl.testing;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.DataType;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/** The kinds of host memory that a buffer can view. */
public enum MemoryKind {
  ARRAY,
  BYTE_ARRAY,
  CONFINED,
  UNALIGNED,
  ALLOCATED;

  /** Creates a buffer of this kind. {@code confinedArena} must belong to the calling thread. */
  public Buffer create(Communicator comm, Arena confinedArena, DataType type, int count) {
    int bytes = count * type.byteSize();
    return switch (this) {
      case ARRAY -> Buffer.of(array(type, count), type);
      case BYTE_ARRAY -> Buffer.of(MemorySegment.ofArray(new byte[bytes]), type);
      case CONFINED -> Buffer.of(confinedArena.allocate(bytes, 8), type);
      case UNALIGNED -> Buffer.of(Arena.ofAuto().allocate(bytes + 1L, 8).asSlice(1), type);
      case ALLOCATED -> comm.allocate(type, count);
    };
  }

  private static MemorySegment array(DataType type, int count) {
    return switch (type) {
      case FLOAT32 -> MemorySegment.ofArray(new float[count]);
      case FLOAT64 -> MemorySegment.ofArray(new double[count]);
      case INT32, UINT32 -> MemorySegment.ofArray(new int[count]);
      case INT64, UINT64 -> MemorySegment.ofArray(new long[count]);
      case FLOAT16, BFLOAT16 -> MemorySegment.ofArray(new short[count]);
      default -> MemorySegment.ofArray(new byte[count]);
    };
  }
}
