package io.jccl.memory;

import io.jccl.os.MemoryFile;
import io.jccl.os.Pages;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Objects;
import java.util.TreeMap;

/**
 * One sparse memory file of a {@link SharedPool}, with its list of free ranges. A free range holds
 * no physical memory and reads as zeros. The pool's lock guards the list.
 */
final class Slab {
  static final long NO_ROOM = -1;

  final Region region;

  /** The length of each free range, by its offset. No two are adjacent. */
  private final NavigableMap<Long, Long> free = new TreeMap<>();

  Slab(long bytes) {
    region = Region.sparse(bytes);
    free.put(0L, bytes);
  }

  long bytes() {
    return region.memory().byteSize();
  }

  boolean isUnused() {
    return free.getOrDefault(0L, 0L) == bytes();
  }

  /** Takes the first free range that is long enough. Returns its offset, or {@link #NO_ROOM}. */
  long takeRange(long bytes) {
    long offset =
        free.entrySet().stream()
            .filter(range -> range.getValue() >= bytes)
            .mapToLong(Map.Entry::getKey)
            .findFirst()
            .orElse(NO_ROOM);
    Long length = free.remove(offset);
    if (length != null && length > bytes) {
      free.put(offset + bytes, length - bytes);
    }
    return offset;
  }

  /**
   * Frees a range that has been {@linkplain #clear cleared}, and merges it with adjacent free ones.
   */
  void returnRange(long offset, long bytes) {
    long end = offset + bytes + Objects.requireNonNullElse(free.remove(offset + bytes), 0L);
    Map.Entry<Long, Long> before = free.lowerEntry(offset);
    long start =
        before != null && before.getKey() + before.getValue() == offset ? before.getKey() : offset;
    free.put(start, end - start);
  }

  /** Backs a range with memory, or throws if there is not enough. */
  void reserve(long offset, long bytes) {
    file().reserve(offset, bytes);
    Pages.populate(region.address() + offset, bytes);
  }

  /**
   * Zeroes a range, and returns its memory to the kernel, unless a sandbox's kernel lacks support.
   */
  void clear(long offset, long bytes) {
    if (!file().discard(offset, bytes)) {
      region.memory().asSlice(offset, bytes).fill((byte) 0);
    }
  }

  private MemoryFile file() {
    return Objects.requireNonNull(region.file());
  }
}
