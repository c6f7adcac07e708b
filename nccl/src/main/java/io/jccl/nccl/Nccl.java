package io.jccl.nccl;

import static io.jccl.nccl.ResultCodes.SUCCESS;

import io.jccl.UniqueId;
import io.jccl.call.CallKind;
import io.jccl.communicator.ExitHook;
import io.jccl.cuda.NcclInterop;
import io.jccl.wait.Threads;
import java.lang.foreign.Arena;
import java.lang.foreign.ValueLayout;
import java.util.function.Function;
import java.util.stream.LongStream;

/**
 * The entry points that the C library looks up by name. Parameters are as in {@code nccl.h}, with
 * pointers as addresses. A method returns a result code or throws, and C passes the exception to
 * {@link #reportError}.
 *
 * <p>{@code grouped} means that the thread has an open group, which defers the call.
 */
final class Nccl {
  /** The order must match the enum in calls.c. */
  private static final CallKind[] KINDS = {
    CallKind.ALL_REDUCE,
    CallKind.REDUCE,
    CallKind.REDUCE_SCATTER,
    CallKind.BROADCAST,
    CallKind.ALL_GATHER,
    CallKind.ALL_TO_ALL,
    CallKind.GATHER,
    CallKind.SCATTER,
    CallKind.SEND,
    CallKind.RECV
  };

  private Nccl() {}

  static void start(long lastError, int bytes) {
    ResultCodes.setLastErrorBuffer(lastError, bytes);
    // A JVM's first native link and reading the kernels are slow, so they run in parallel with the
    // other slow parts of init.
    Threads.daemon("jccl-nccl-start", Nccl::linkLibc).start();
    Threads.daemon("jccl-nccl-start-gpu", NcclInterop::preload).start();
  }

  private static void linkLibc() {
    try {
      Class.forName("io.jccl.os.Libc");
    } catch (ClassNotFoundException e) {
      throw new AssertionError(e);
    }
  }

  /** Aborts every call that waits for a peer, because the process is exiting. */
  static void interruptAll() {
    CommHandles.all().forEach(NcclComm::interrupt);
  }

  /**
   * Runs before {@link #halt}. Returns the address of the communicator records that exit.c reads.
   */
  static long prepareExit(int status) {
    if (status == 0) {
      ExitHook.run();
    }
    LongStream records = CommHandles.all().stream().flatMapToLong(NcclComm::exitRecord);
    long[] words = LongStream.concat(records, LongStream.of(0)).toArray();
    return Arena.global().allocateFrom(ValueLayout.JAVA_LONG, words).address();
  }

  /** Stops all Java threads. The C library's exit hook keeps the JVM from ending the process. */
  static void halt() {
    Runtime.getRuntime().halt(0);
  }

  static int reportError(Throwable thrown) {
    return ResultCodes.report(thrown);
  }

  static int enqueue(
      boolean grouped,
      int kind,
      long send,
      long recv,
      long count,
      int type,
      int op,
      int peer,
      long handle,
      long stream) {
    NcclComm comm = CommHandles.find(handle);
    NcclGroup group = NcclGroup.ofThisThread();
    try {
      group.add(
          grouped, comm, KINDS[kind], send, recv, count, NcclDataTypes.of(type), op, peer, stream);
    } catch (RuntimeException | Error e) {
      comm.refuse(KINDS[kind], peer, e);
      throw e;
    }
    return grouped ? SUCCESS : group.launch();
  }

  static int launchGroup() {
    return NcclGroup.ofThisThread().launch();
  }

  static int discardGroup() {
    NcclGroup.ofThisThread().discard();
    return SUCCESS;
  }

  private static int run(boolean grouped, AsyncCommTask task) {
    NcclGroup group = NcclGroup.ofThisThread();
    group.add(task);
    return grouped ? SUCCESS : group.launch();
  }

  /**
   * Runs a task that makes collectives on its parent. If its arguments are bad, it counts as a
   * refused call of the parent.
   */
  private static int runOnParent(
      boolean grouped, long handle, Function<NcclComm, AsyncCommTask> taskFactory) {
    NcclComm parent = CommHandles.find(handle);
    AsyncCommTask task;
    try {
      task = taskFactory.apply(parent);
    } catch (RuntimeException e) {
      parent.refuse(null, 0, e);
      throw e;
    }
    return run(grouped, task);
  }

  static int getUniqueId(long id) {
    Pointers.setId(Pointers.checkNotNull(id, "id"), UniqueId.create());
    return SUCCESS;
  }

  static int initRank(
      boolean grouped, long out, int size, int rank, int idCount, long ids, long config) {
    return run(grouped, CommCreation.initRank(out, size, rank, idCount, ids, config));
  }

  static int initAll(long out, int size, long devices) {
    CommCreation.initAll(out, size, devices);
    return SUCCESS;
  }

  static int split(boolean grouped, long handle, int color, int key, long out, long config) {
    return runOnParent(
        grouped, handle, parent -> CommCreation.split(parent, color, key, out, config));
  }

  static int shrink(
      boolean grouped, long handle, long excluded, int count, long out, long config, int flags) {
    return run(
        grouped,
        CommCreation.shrink(CommHandles.find(handle), excluded, count, out, config, flags));
  }

  static int getGrowId(long handle, long id) {
    Pointers.setId(Pointers.checkNotNull(id, "id"), CommHandles.find(handle).newGrowId());
    return SUCCESS;
  }

  static int grow(
      boolean grouped, long handle, int size, long id, int rank, long out, long config) {
    return runOnParent(
        grouped, handle, parent -> CommCreation.grow(parent, size, id, rank, out, config));
  }

  static int revoke(long handle, int flags) {
    if (flags != 0) {
      throw new IllegalArgumentException("flags is " + flags + "; expected NCCL_REVOKE_DEFAULT");
    }
    CommHandles.find(handle).revoke();
    return SUCCESS;
  }

  /** As in NCCL, unknown flags are ignored, and with none this does nothing. */
  static int suspend(boolean grouped, long handle, int flags) {
    NcclComm comm = CommHandles.find(handle);
    return (flags & CommSuspension.SUSPEND_MEM) == 0
        ? SUCCESS
        : run(grouped, CommSuspension.newTask(comm, true, grouped));
  }

  static int resume(boolean grouped, long handle) {
    return run(grouped, CommSuspension.newTask(CommHandles.find(handle), false, grouped));
  }

  static int memoryStatistic(long handle, int which, long out) {
    Pointers.setLong(out, "value", CommSuspension.statistic(CommHandles.find(handle), which));
    return SUCCESS;
  }

  static int finalizeComm(boolean grouped, long handle) {
    return run(grouped, CommHandles.find(handle).newFinalizeTask());
  }

  static int destroy(long handle) {
    return CommHandles.find(handle).destroy();
  }

  static int abort(boolean grouped, long handle) {
    NcclComm comm = CommHandles.find(handle);
    if (grouped) {
      NcclGroup.ofThisThread().abort(comm);
    } else {
      comm.beginAbort();
      comm.finishAbort();
    }
    return SUCCESS;
  }

  static int asyncError(long handle, long state) {
    Pointers.setInt(state, "state", CommHandles.find(handle).asyncError());
    return SUCCESS;
  }

  static int size(long handle, long size) {
    Pointers.setInt(size, "nranks", CommHandles.find(handle).requireCreated().size());
    return SUCCESS;
  }

  static int rank(long handle, long rank) {
    Pointers.setInt(rank, "rank", CommHandles.find(handle).requireCreated().rank());
    return SUCCESS;
  }

  static int device(long handle, long device) {
    Pointers.setInt(device, "device", CommHandles.find(handle).deviceOrdinal());
    return SUCCESS;
  }

  static int allocate(long out, long bytes) {
    Pointers.setLong(out, "memory", 0);
    Pointers.setLong(out, "memory", NcclMemory.allocate(bytes));
    return SUCCESS;
  }

  static int free(long address) {
    NcclMemory.free(address);
    return SUCCESS;
  }

  static int register(long handle, long address, long bytes, long out, int flags) {
    Pointers.checkNotNull(out, "handle");
    Pointers.setLong(out, "handle", CommHandles.find(handle).register(address, bytes, flags));
    return SUCCESS;
  }

  static int deregister(long handle, long registration) {
    CommHandles.find(handle).registered.remove(registration);
    return SUCCESS;
  }

  static int registeredAddress(long handle, long registration, long out) {
    Pointers.setLong(out, "memory", CommHandles.find(handle).registered.address(registration));
    return SUCCESS;
  }

  static int createOp(long out, long scalar, int type, int residence, long handle) {
    Pointers.checkNotNull(out, "op");
    Pointers.setInt(
        out, "op", CommHandles.find(handle).ops.create(scalar, NcclDataTypes.of(type), residence));
    return SUCCESS;
  }

  static int destroyOp(int op, long handle) {
    CommHandles.find(handle).ops.destroy(op);
    return SUCCESS;
  }
}
