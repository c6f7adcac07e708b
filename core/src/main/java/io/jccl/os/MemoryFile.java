package io.jccl.os;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.jccl.JcclException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/**
 * Shared memory in a {@code memfd}. It has no path, so the size of {@code /dev/shm} does not limit
 * it, and it is freed with its last user even after {@code kill -9}. An instance may also wrap a
 * descriptor for GPU memory, which is only passed on.
 */
public final class MemoryFile implements AutoCloseable {
  private static final int MFD_CLOEXEC = 1;
  private static final int PUNCH_HOLE_KEEP_SIZE = 3;
  private static final int RLIMIT_FSIZE = 1;
  private static final int SEEK_END = 2;
  private static final int F_DUPFD_CLOEXEC = 1030;

  final int descriptor;

  MemoryFile(int descriptor) {
    this.descriptor = descriptor;
  }

  /** Takes ownership of a descriptor, which {@link #close} then closes. */
  public static MemoryFile adopt(int descriptor) {
    return new MemoryFile(descriptor);
  }

  /** Returns the descriptor, which this object still owns. */
  public int descriptor() {
    return descriptor;
  }

  /** Returns the same file with a duplicate descriptor, which outlives this one. */
  public MemoryFile duplicate() {
    long copy = Libc.FCNTL.call(descriptor, F_DUPFD_CLOEXEC, 0);
    return new MemoryFile((int) Libc.FCNTL.orThrow(copy, "keep shared memory for a peer"));
  }

  /** Creates a file of zeroed memory, all of which is {@linkplain #reserve reserved}. */
  public static MemoryFile create(long bytes) {
    MemoryFile file = sparse(bytes);
    try {
      file.reserve(0, bytes);
      return file;
    } catch (JcclException e) {
      file.close();
      throw e;
    }
  }

  /** Creates a file of this length that holds no memory yet. */
  public static MemoryFile sparse(long bytes) {
    String purpose = "create shared memory";
    try (Arena arena = Arena.ofConfined()) {
      // Check the file size limit first: beyond it Linux also raises SIGXFSZ, which ends a C
      // program.
      MemorySegment limits = arena.allocate(JAVA_LONG, 2);
      if (Libc.GETRLIMIT.call(RLIMIT_FSIZE, limits.address(), 0) == 0
          && Long.compareUnsigned(bytes, limits.get(JAVA_LONG, 0)) > 0) {
        throw Errors.system(
            "cannot share " + bytes + " bytes of memory; raise the limit with ulimit -f");
      }
      long result = Libc.MEMFD_CREATE.call(arena.allocateFrom("jccl").address(), MFD_CLOEXEC, 0);
      MemoryFile file = new MemoryFile((int) Libc.MEMFD_CREATE.orThrow(result, purpose));
      long sized = Libc.FTRUNCATE.call(file.descriptor, bytes, 0);
      if (sized < 0) {
        file.close();
        throw Libc.FTRUNCATE.failure(sized, purpose);
      }
      return file;
    }
  }

  /** Allocates a range's memory now, so that running out is an exception and not a later SIGBUS. */
  public void reserve(long offset, long bytes) {
    long result = Libc.FALLOCATE.call(descriptor, 0, offset, bytes, 0, 0);
    if (result < 0) {
      throw Libc.FALLOCATE.failure(result, "reserve " + bytes + " bytes of shared memory");
    }
  }

  /**
   * Frees a range, which then reads as zeros in every mapping. Returns false if the kernel cannot.
   */
  public boolean discard(long offset, long bytes) {
    return Libc.FALLOCATE.call(descriptor, PUNCH_HOLE_KEEP_SIZE, offset, bytes, 0, 0) == 0;
  }

  /**
   * Maps the whole file until the arena closes, even if this file is closed first.
   *
   * @param eagerly whether to fill the page tables now, for memory that will all be touched
   */
  public MemorySegment map(Arena arena, boolean eagerly) {
    String purpose = "map shared memory";
    long bytes = Libc.LSEEK.orThrow(Libc.LSEEK.call(descriptor, 0, SEEK_END), purpose);
    int flags = Pages.MAP_SHARED | (eagerly ? Pages.MAP_POPULATE : 0);
    return Pages.map(bytes, flags, descriptor, arena, purpose);
  }

  @Override
  public void close() {
    Libc.CLOSE.call(descriptor);
  }
}
