package io.jccl.os;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/**
 * Shared memory as a {@code memfd}. It has no name, so the size of {@code /dev/shm} does not bind
 * it, and it goes away with its last user even after {@code kill -9}. It may also be a descriptor
 * for a GPU's memory, which is only passed on.
 */
public final class MemoryFile implements AutoCloseable {
  private static final int MFD_CLOEXEC = 1;
  private static final int PROT_READ_WRITE = 3;
  private static final int MAP_SHARED = 1;
  private static final int MAP_POPULATE = 0x8000;
  private static final int SEEK_END = 2;
  private static final int F_DUPFD_CLOEXEC = 1030;

  final int descriptor;

  MemoryFile(int descriptor) {
    this.descriptor = descriptor;
  }

  /** Takes over a descriptor, which {@link #close} then closes. */
  public static MemoryFile adopt(int descriptor) {
    return new MemoryFile(descriptor);
  }

  /** It stays this file's. */
  public int descriptor() {
    return descriptor;
  }

  /** The same memory by another descriptor, which outlives this one. */
  public MemoryFile duplicate() {
    long copy = Libc.FCNTL.call(descriptor, F_DUPFD_CLOEXEC, 0);
    return new MemoryFile((int) Libc.FCNTL.orThrow(copy, "keep shared memory for a peer"));
  }

  /** Reserves zeroed memory now, so that running out is an exception here and not SIGBUS later. */
  public static MemoryFile create(long bytes) {
    String purpose = "reserve " + bytes + " bytes of shared memory";
    MemoryFile file;
    try (Arena arena = Arena.ofConfined()) {
      long made = Libc.MEMFD_CREATE.call(arena.allocateFrom("jccl").address(), MFD_CLOEXEC, 0);
      file = new MemoryFile((int) Libc.MEMFD_CREATE.orThrow(made, purpose));
    }
    long reserved = Libc.FALLOCATE.call(file.descriptor, 0, 0, bytes, 0, 0);
    if (reserved < 0) {
      file.close();
      throw Libc.FALLOCATE.failure(reserved, purpose);
    }
    return file;
  }

  /**
   * Maps the whole file until the arena closes, even if this file is closed first.
   *
   * @param eagerly whether to fill the page tables now, for memory that will all be touched
   */
  public MemorySegment map(Arena arena, boolean eagerly) {
    String purpose = "map shared memory";
    long bytes = Libc.LSEEK.orThrow(Libc.LSEEK.call(descriptor, 0, SEEK_END), purpose);
    int flags = MAP_SHARED | (eagerly ? MAP_POPULATE : 0);
    long address =
        Libc.MMAP.orThrow(Libc.MMAP.call(0, bytes, PROT_READ_WRITE, flags, descriptor, 0), purpose);
    return MemorySegment.ofAddress(address)
        .reinterpret(bytes, arena, _ -> Libc.MUNMAP.call(address, bytes, 0));
  }

  @Override
  public void close() {
    Libc.CLOSE.call(descriptor);
  }
}
