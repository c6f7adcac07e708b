package io.jccl.cli.perf;

import io.jccl.Buffer;
import io.jccl.Communicator;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/** The kinds of memory that the test buffers can be in. */
enum BufferKind {
  PLAIN("native segments"),
  SHARED("from Communicator.allocate"),
  ARRAY("Java arrays");

  static final int MAX_ARRAY_LENGTH = Integer.MAX_VALUE - 8;

  private static final int PAGE_BYTES = 4096;

  final String description;

  BufferKind(String description) {
    this.description = description;
  }

  Buffer allocate(PerfType type, long count, Communicator comm, Arena arena) {
    return switch (this) {
      case PLAIN -> Buffer.of(arena.allocate(count * type.bytes(), PAGE_BYTES), type.dataType);
      case SHARED -> comm.allocate(type.dataType, count);
      case ARRAY -> Buffer.of(array(type, Math.toIntExact(count)), type.dataType);
    };
  }

  /** Allocates the kind of Java array that a program would use for this type. */
  private static MemorySegment array(PerfType type, int count) {
    return switch (type) {
      case INT8, UINT8, F8E4M3, F8E5M2 -> MemorySegment.ofArray(new byte[count]);
      case HALF, BFLOAT16 -> MemorySegment.ofArray(new short[count]);
      case INT32, UINT32 -> MemorySegment.ofArray(new int[count]);
      case INT64, UINT64 -> MemorySegment.ofArray(new long[count]);
      case FLOAT -> MemorySegment.ofArray(new float[count]);
      case DOUBLE -> MemorySegment.ofArray(new double[count]);
    };
  }

  @Override
  public String toString() {
    return FlagConverters.lowerCaseName(this);
  }
}
