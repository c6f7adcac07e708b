package io.jccl.os;

import java.lang.foreign.Arena;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.util.Optional;

/**
 * A robust mutex in shared memory, which one thread holds to show that its process is alive. Linux
 * marks the mutex when that thread dies. Unlike a socket, it is not inherited by a forked child;
 * unlike a pidfd, it needs neither a descriptor nor a common pid namespace.
 *
 * @param address the address of {@link #BYTES} zeroed bytes
 */
public record RobustLock(long address) {
  public static final int BYTES = 64;

  private static final int PTHREAD_PROCESS_SHARED = 1;
  private static final int PTHREAD_MUTEX_ROBUST = 1;

  /** FUTEX_OWNER_DIED in either of the first two ints: glibc's futex is first, musl's second. */
  private static final long OWNER_DIED = 0x40000000_40000000L;

  /**
   * Takes the lock, if this system has robust mutexes. The caller must be a platform thread, and
   * must call {@link #release} before it ends and before the memory is unmapped.
   */
  public void acquire() {
    try (Arena arena = Arena.ofConfined()) {
      long attributes = arena.allocate(BYTES, Long.BYTES).address();
      boolean held =
          call("pthread_mutexattr_init", attributes, 0)
              && call("pthread_mutexattr_setpshared", attributes, PTHREAD_PROCESS_SHARED)
              && call("pthread_mutexattr_setrobust", attributes, PTHREAD_MUTEX_ROBUST)
              && call("pthread_mutex_init", address, attributes)
              && call("pthread_mutex_lock", address, 0);
      if (!held) {
        RawMemory.setRelease(address, 0);
      }
    }
  }

  public void release() {
    if (isInUse()) {
      call("pthread_mutex_unlock", address, 0);
      RawMemory.setRelease(address, 0);
    }
  }

  /** Returns whether a thread has taken the lock and has not released it. */
  public boolean isInUse() {
    return RawMemory.getAcquire(address) != 0;
  }

  /** Returns whether the holder has died. */
  public boolean isAbandoned() {
    return (RawMemory.getAcquire(address) & OWNER_DIED) != 0;
  }

  private static boolean call(String name, long a, long b) {
    Optional<MemorySegment> function =
        Linker.nativeLinker().defaultLookup().find(name).or(() -> findInLibpthread(name));
    return function.isPresent() && Libc.call(function.get(), a, b, 0) == 0;
  }

  /** Before glibc 2.34, some of the functions are in a library of their own. */
  private static Optional<MemorySegment> findInLibpthread(String name) {
    try {
      return SymbolLookup.libraryLookup("libpthread.so.0", Arena.global()).find(name);
    } catch (IllegalArgumentException noSuchLibrary) {
      return Optional.empty();
    }
  }
}
