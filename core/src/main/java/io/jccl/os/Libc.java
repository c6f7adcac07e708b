package io.jccl.os;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.jccl.JcclException;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.util.Collections;
import java.util.Locale;

/**
 * The functions of the C library that jccl calls, on 64-bit Linux.
 *
 * <p>There, each argument of these functions has a register or stack slot of its own, and extra
 * arguments are ignored. One method handle therefore serves all functions. Linking one for each
 * would cost a launch several milliseconds per function.
 */
enum Libc {
  ACCEPT4,
  BIND,
  CLOSE,
  CONNECT,
  DLERROR(true),
  DLOPEN(true),
  DLSYM(true),
  FALLOCATE,
  FCNTL,
  FTRUNCATE,
  GETEUID,
  GETPAGESIZE,
  GETRLIMIT,
  GETSOCKOPT,
  KILL,
  LISTEN,
  LSEEK(true),
  MADVISE,
  MEMFD_CREATE,
  MMAP(true),
  MPROTECT,
  MUNMAP,
  POLL,
  RECVFROM(true),
  RECVMSG(true),
  SCHED_GETAFFINITY,
  SCHED_SETAFFINITY,
  SENDMSG(true),
  SENDTO(true),
  SETENV,
  SHUTDOWN,
  SIGACTION,
  SOCKET,
  STRERROR(true),
  SYSCALL(true);

  static final int ENOENT = 2;
  static final int ESRCH = 3;
  static final int EINTR = 4;
  static final int EAGAIN = 11;
  static final int EMFILE = 24;
  static final int EPIPE = 32;
  static final int EADDRINUSE = 98;
  static final int ECONNRESET = 104;
  static final int ETOOMANYREFS = 109;
  static final int ECONNREFUSED = 111;

  /** Calls any function with up to six word-sized arguments, and captures {@code errno}. */
  static final MethodHandle CALL =
      Linker.nativeLinker()
          .downcallHandle(
              FunctionDescriptor.of(
                  JAVA_LONG, Collections.nCopies(6, JAVA_LONG).toArray(MemoryLayout[]::new)),
              Linker.Option.captureCallState("errno"));

  private static final MethodHandle CALL_VOID =
      Linker.nativeLinker()
          .downcallHandle(
              FunctionDescriptor.ofVoid(JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG));

  private static final ThreadLocal<MemorySegment> ERRNO =
      ThreadLocal.withInitial(() -> Arena.ofAuto().allocate(Linker.Option.captureStateLayout()));

  private final boolean returnsLong;

  @SuppressWarnings("ImmutableEnumChecker") // a function's address never changes
  private final MemorySegment address =
      Linker.nativeLinker()
          .defaultLookup()
          .find(toString())
          .orElseThrow(
              () ->
                  Errors.system(
                      "cannot find "
                          + this
                          + " in libc; the process may have too many open files"));

  Libc() {
    this(false);
  }

  Libc(boolean returnsLong) {
    this.returnsLong = returnsLong;
  }

  long call(long a) {
    return call(a, 0, 0, 0, 0, 0);
  }

  long call(long a, long b, long c) {
    return call(a, b, c, 0, 0, 0);
  }

  /** Returns the function's result, or minus errno if it failed. Retries after a signal. */
  long call(long a, long b, long c, long d, long e, long f) {
    MemorySegment errno = ERRNO.get();
    long result;
    try {
      result = (long) CALL.invokeExact(address, errno, a, b, c, d, e, f);
    } catch (Throwable t) {
      throw Errors.internal("calling " + this + " failed", t);
    }
    result = returnsLong ? result : (int) result;
    if (result != -1) {
      return result;
    }
    int error = errno.get(JAVA_INT, 0);
    return error == EINTR && this != CLOSE ? call(a, b, c, d, e, f) : -error;
  }

  /**
   * Calls another library's function that takes word-sized arguments and returns an {@code int}.
   */
  static int call(MemorySegment function, long a, long b, long c) {
    try {
      return (int) (long) CALL.invokeExact(function, ERRNO.get(), a, b, c, 0L, 0L, 0L);
    } catch (Throwable t) {
      throw Errors.internal("calling a native function failed", t);
    }
  }

  /**
   * Calls without a result or errno. Capturing errno allocates until C2 has compiled the caller.
   */
  void callIgnoringResult(long a, long b, long c, long d, long e) {
    try {
      CALL_VOID.invokeExact(address, a, b, c, d, e);
    } catch (Throwable t) {
      throw Errors.internal("calling " + this + " failed", t);
    }
  }

  /** Returns a result of this function, or throws if it is an error. */
  long orThrow(long result, String purpose) {
    if (result < 0) {
      throw failure(result, purpose);
    }
    return result;
  }

  JcclException failure(long result, String purpose) {
    String reason = describe(-result);
    String advice = result == -EMFILE ? Errors.DESCRIPTOR_ADVICE : "";
    return Errors.system("cannot " + purpose + " (" + this + ": " + reason + ")" + advice);
  }

  /** Returns the text of an error number, in the user's language. */
  static String describe(long errno) {
    return MemorySegment.ofAddress(STRERROR.call(errno)).reinterpret(256).getString(0);
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
