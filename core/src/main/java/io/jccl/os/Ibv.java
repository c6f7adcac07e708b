package io.jccl.os;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.jccl.JcclException;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.util.Arrays;
import java.util.Locale;
import java.util.Optional;

/**
 * The functions of libibverbs that the library calls, and a few of libc that only RDMA needs. As
 * with {@link Libc}, extra arguments are ignored.
 */
enum Ibv {
  _IBV_QUERY_GID_TABLE,
  EVENTFD,
  EVENTFD_READ,
  EVENTFD_WRITE,
  GETRLIMIT,
  IBV_ACK_ASYNC_EVENT,
  IBV_ACK_CQ_EVENTS,
  IBV_ALLOC_PD,
  IBV_CLOSE_DEVICE,
  IBV_CREATE_COMP_CHANNEL,
  IBV_CREATE_CQ,
  IBV_CREATE_QP,
  IBV_DEALLOC_PD,
  IBV_DEREG_MR,
  IBV_DESTROY_COMP_CHANNEL,
  IBV_DESTROY_CQ,
  IBV_DESTROY_QP,
  IBV_EVENT_TYPE_STR,
  IBV_FORK_INIT,
  IBV_FREE_DEVICE_LIST,
  IBV_GET_ASYNC_EVENT,
  IBV_GET_CQ_EVENT,
  IBV_GET_DEVICE_LIST,
  IBV_GET_DEVICE_NAME,
  IBV_MODIFY_QP,
  IBV_OPEN_DEVICE,
  IBV_PORT_STATE_STR,
  IBV_QUERY_DEVICE,
  IBV_QUERY_PORT,
  IBV_REG_DMABUF_MR,
  /** The function to which the macro {@code ibv_reg_mr} expands when it has optional flags. */
  IBV_REG_MR_IOVA2,
  IBV_WC_STATUS_STR;

  private static final String FILE = "libibverbs.so.1";
  private static final SymbolLookup LIBRARY = load();

  private static final MethodHandle CALL_PROVIDER =
      Linker.nativeLinker()
          .downcallHandle(FunctionDescriptor.of(JAVA_INT, JAVA_LONG, JAVA_LONG, JAVA_LONG));

  private static SymbolLookup load() {
    try {
      return SymbolLookup.libraryLookup(FILE, Arena.global());
    } catch (IllegalArgumentException e) {
      return _ -> Optional.empty();
    }
  }

  /** Calls an entry of a context's function table, which the header wraps in an inline function. */
  static int callProvider(MemorySegment function, long a, long b, long c) {
    try {
      return (int) CALL_PROVIDER.invokeExact(function, a, b, c);
    } catch (Throwable t) {
      throw Errors.internal("calling the RDMA provider failed", t);
    }
  }

  long call(long... arguments) {
    try (Arena arena = Arena.ofConfined()) {
      return invoke(arena.allocate(Linker.Option.captureStateLayout()), arguments);
    }
  }

  /** Calls a function that returns a pointer, or null with errno set. Throws on failure. */
  long callForPointer(String purpose, long... arguments) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment errno = arena.allocate(Linker.Option.captureStateLayout());
      long pointer = invoke(errno, arguments);
      if (pointer == 0) {
        throw failure(errno.get(JAVA_INT, 0), purpose);
      }
      return pointer;
    }
  }

  /** Calls a function that returns 0 or an errno. Throws on failure. */
  void callChecked(String purpose, long... arguments) {
    int error = (int) call(arguments);
    if (error != 0) {
      throw failure(error, purpose);
    }
  }

  /** Calls a function that returns a string. */
  String callForString(long argument) {
    return RawMemory.ALL_MEMORY.getString(call(argument));
  }

  private long invoke(MemorySegment errno, long[] arguments) {
    MemorySegment function = LIBRARY.find(toString()).orElseThrow(this::missing);
    long[] a = Arrays.copyOf(arguments, 6);
    try {
      return (long) Libc.CALL.invokeExact(function, errno, a[0], a[1], a[2], a[3], a[4], a[5]);
    } catch (Throwable t) {
      throw Errors.internal("calling " + this + " failed", t);
    }
  }

  private JcclException missing() {
    return Errors.system(
        "there is no %s with %s; install rdma-core 34 or later (on Debian, ibverbs-providers)"
            .formatted(FILE, this));
  }

  JcclException failure(int error, String purpose) {
    return Errors.system(
        "cannot %s (%s: %s)%s".formatted(purpose, this, strerror(error), advice(error)));
  }

  static String strerror(int error) {
    return RawMemory.ALL_MEMORY.getString(Libc.STRERROR.call(error));
  }

  private String advice(int error) {
    if (this == IBV_OPEN_DEVICE && error != VerbsAbi.ENOMEM) {
      return "; give this user, or container, the files in /dev/infiniband";
    }
    // Any call can hit the limit on locked memory, since queues are locked too.
    long limit = error == VerbsAbi.ENOMEM || error == VerbsAbi.EPERM ? lockedMemoryLimit() : -1;
    return limit < 0
        ? ""
        : "; ulimit -l is %d KB, so raise it: ulimit -l unlimited, or for Docker --ulimit memlock=-1"
            .formatted(limit >> 10);
  }

  /** Returns the limit on locked memory in bytes, or a negative number if there is none. */
  private static long lockedMemoryLimit() {
    try (Arena arena = Arena.ofConfined()) {
      long limits = VerbsAbi.Struct.RLIMIT.allocate(arena);
      GETRLIMIT.call(VerbsAbi.RLIMIT_MEMLOCK, limits);
      return VerbsAbi.Field.LIMIT.get(limits);
    }
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
