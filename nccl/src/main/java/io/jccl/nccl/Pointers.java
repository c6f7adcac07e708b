package io.jccl.nccl;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;

import io.jccl.UniqueId;
import io.jccl.os.RawMemory;
import java.lang.foreign.MemorySegment;
import java.util.HexFormat;

/**
 * Reads and writes through a C program's pointers. {@code name} is the C parameter's name, for
 * error messages.
 */
final class Pointers {
  static final int ID_BYTES = 128;

  private Pointers() {}

  static long checkNotNull(long address, String name) {
    if (address == 0) {
      throw new IllegalArgumentException(name + " is NULL; expected a pointer");
    }
    return address;
  }

  static MemorySegment bytes(long address, String name, long count) {
    if (address < 0) {
      throw new IllegalArgumentException("%s is 0x%x; expected a pointer".formatted(name, address));
    }
    return RawMemory.ALL_MEMORY.asSlice(count == 0 ? address : checkNotNull(address, name), count);
  }

  static int[] ints(long address, String name, int count) {
    return bytes(address, name, (long) Integer.BYTES * count).toArray(JAVA_INT_UNALIGNED);
  }

  static void setInt(long address, String name, int value) {
    RawMemory.ALL_MEMORY.set(JAVA_INT_UNALIGNED, checkNotNull(address, name), value);
  }

  static void setLong(long address, String name, long value) {
    RawMemory.ALL_MEMORY.set(JAVA_LONG_UNALIGNED, checkNotNull(address, name), value);
  }

  static UniqueId id(long address) {
    String digits = HexFormat.of().formatHex(bytes(address, "id", ID_BYTES).toArray(JAVA_BYTE));
    try {
      return UniqueId.parse(digits);
    } catch (IllegalArgumentException e) {
      throw new IllegalArgumentException(
          "the id is not from this library's ncclGetUniqueId; all ranks must use the same jccl", e);
    }
  }

  static void setId(long address, UniqueId id) {
    bytes(address, "id", ID_BYTES)
        .copyFrom(MemorySegment.ofArray(HexFormat.of().parseHex(id.toString())));
  }
}
