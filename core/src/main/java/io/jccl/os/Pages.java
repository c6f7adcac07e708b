package io.jccl.os;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/** Maps memory with {@code mmap}, so that it returns to the kernel when it is unmapped. */
public final class Pages {
  /**
   * The size of a page, which on ARM and POWER may be 64 KB. On x86-64 it is always 4 KB, which
   * saves an init of threads from linking libc.
   */
  public static final int BYTES =
      !HostInfo.IS_LINUX || System.getProperty("os.arch").equals("amd64")
          ? 4096
          : (int) Libc.GETPAGESIZE.call(0);

  static final int MAP_SHARED = 1;
  static final int MAP_POPULATE = 0x8000;

  private static final int PROT_READ_WRITE = 3;
  private static final int MAP_PRIVATE = 2;
  private static final int MAP_ANONYMOUS = 0x20;
  private static final int MADV_POPULATE_READ = 22;

  private Pages() {}

  /** Allocates zeroed private memory, which lasts until the arena closes. */
  public static MemorySegment allocate(long bytes, Arena arena) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
    return map(bytes, flags, -1, arena, "allocate " + bytes + " bytes");
  }

  /**
   * Fills the page tables for mapped memory. Before Linux 5.14, the first accesses do that instead.
   */
  public static void populate(long address, long bytes) {
    Libc.MADVISE.call(address, bytes, MADV_POPULATE_READ);
  }

  static MemorySegment map(long bytes, int flags, int descriptor, Arena arena, String purpose) {
    long address =
        Libc.MMAP.orThrow(Libc.MMAP.call(0, bytes, PROT_READ_WRITE, flags, descriptor, 0), purpose);
    return MemorySegment.ofAddress(address)
        .reinterpret(bytes, arena, _ -> Libc.MUNMAP.call(address, bytes, 0));
  }
}
