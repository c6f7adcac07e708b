package io.jccl.nccl;

import io.jccl.Communicator;
import io.jccl.CudaDevice;
import io.jccl.JcclException;
import io.jccl.UniqueId;
import io.jccl.Work;
import io.jccl.call.CallKind;
import io.jccl.communicator.CommunicatorImpl;
import io.jccl.cuda.GpuRank;
import io.jccl.cuda.NcclInterop;
import io.jccl.health.FailureDetector;
import io.jccl.os.Errors;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/**
 * The state behind an {@code ncclComm_t}. Unlike a {@link Communicator}, it exists while its init
 * is still running and after it has been finalized. Any thread may query its state or abort it.
 */
final class NcclComm {
  private enum State {
    OPEN,
    REVOKED,
    FINALIZED
  }

  final long handle;
  final CommConfig config;
  final PointerCache cache;
  final NcclReduceOps ops;
  final EmptyCalls emptyCalls = new EmptyCalls();
  final RegisteredBuffers registered = new RegisteredBuffers();

  private volatile State state = State.OPEN;

  /** Null until the init has succeeded. */
  private volatile @Nullable Communicator communicator;

  /** The latest task that concerns this communicator. */
  private volatile @Nullable AsyncCommTask task;

  /** The latest calls on host memory, if this communicator is non-blocking. */
  private volatile @Nullable Work work;

  private volatile @Nullable UniqueId growId;

  NcclComm(long handle, CommConfig config) {
    this.handle = handle;
    this.config = config;
    cache = new PointerCache(config.config().device().orElse(null));
    ops = new NcclReduceOps(config.config().device().isPresent());
  }

  int deviceOrdinal() {
    return config.config().device().map(CudaDevice::ordinal).orElse(-1);
  }

  void setCommunicator(Communicator created) {
    communicator = created;
  }

  /** Records a task as this communicator's latest, and returns the previous one. */
  @Nullable AsyncCommTask track(AsyncCommTask next) {
    AsyncCommTask previous = task;
    task = next;
    return previous;
  }

  void track(Work next) {
    work = next;
  }

  private boolean isBusy() {
    AsyncCommTask latestTask = task;
    Work latestWork = work;
    return (latestTask != null && !latestTask.isDone())
        || (latestWork != null && !latestWork.isDone());
  }

  /** Returns the result for {@code ncclCommGetAsyncError}. */
  int asyncError() {
    // A blocking communicator reports ready even while another thread is in a call such as a split.
    if (isBusy() && (!config.blocking() || communicator == null)) {
      return ResultCodes.IN_PROGRESS;
    }
    AsyncCommTask latestTask = task;
    Communicator created = communicator;
    Throwable failure =
        latestTask == null || latestTask.isAwaited() ? null : latestTask.collectFailure();
    if (failure != null) {
      return ResultCodes.report(failure);
    }
    if (state == State.FINALIZED
        && created instanceof CommunicatorImpl rank
        && rank.failure() != null) {
      return ResultCodes.report(rank.failure());
    }
    try {
      if (created != null && state == State.OPEN) {
        created.check();
      }
    } catch (JcclException | IllegalStateException e) {
      if (state == State.OPEN) { // otherwise another thread has just revoked or finalized it
        return ResultCodes.report(e);
      }
    }
    return ResultCodes.SUCCESS;
  }

  /**
   * Returns the communicator, which may have failed or been closed. Throws if an operation is in
   * progress.
   */
  Communicator requireIdle() {
    checkIdle();
    return requireCreated();
  }

  /** Returns the communicator, even while an operation is in progress on it. */
  Communicator requireCreated() {
    Communicator created = communicator;
    if (created == null) {
      throw new IllegalArgumentException(
          "the init of comm has failed, or has not ended; expected a ready communicator");
    }
    return created;
  }

  private void checkIdle() {
    if (isBusy()) {
      throw new IllegalArgumentException(
          "comm is still ncclInProgress; poll ncclCommGetAsyncError until it is not");
    }
  }

  /** Returns the communicator if it is idle, and neither revoked nor finalized. */
  Communicator requireOpen() {
    Communicator created = requireIdle();
    if (state != State.OPEN) {
      throw Errors.usage(
          "comm was " + (isRevoked() ? "revoked" : "finalized") + "; expected an open one");
    }
    return created;
  }

  /** Returns the communicator if it is open and not suspended. */
  Communicator requireActive() {
    Communicator open = requireOpen();
    ((CommunicatorImpl) open).suspension().checkSuspended(false);
    return open;
  }

  /** Returns the handle of a new registration. Only an open rank's own GPU memory is exposed. */
  long register(long address, long bytes, int flags) {
    RegisteredBuffers.checkArguments(address, bytes, flags);
    GpuRank gpu =
        communicator instanceof CommunicatorImpl rank && state == State.OPEN ? rank.gpu() : null;
    return registered.add(
        address,
        gpu != null && bytes != 0 && NcclInterop.deviceOf(address) == deviceOrdinal()
            ? gpu.register(address, bytes)
            : () -> {});
  }

  boolean isRevoked() {
    return state == State.REVOKED;
  }

  /**
   * Uses up the sequence number of a refused call, as the Java API does.
   *
   * @param kind null for an operation that would have made several calls, such as a split
   */
  void refuse(@Nullable CallKind kind, int peer, Throwable reason) {
    if (communicator instanceof CommunicatorImpl rank && state == State.OPEN) {
      rank.refuse(kind, peer, reason);
    }
  }

  UniqueId newGrowId() {
    requireOpen();
    UniqueId id = UniqueId.create();
    growId = id;
    return id;
  }

  /**
   * Returns the id that {@link #newGrowId} created last, and forgets it, since an id works only
   * once.
   */
  @Nullable UniqueId takeGrowId() {
    UniqueId id = growId;
    growId = null;
    return id;
  }

  void revoke() {
    if (communicator == null || state != State.OPEN) {
      throw new IllegalArgumentException("comm is not ready, or was revoked or finalized before");
    }
    state = State.REVOKED;
    interrupt();
    awaitIdle();
  }

  AsyncCommTask newFinalizeTask() {
    if (state == State.FINALIZED) {
      throw new IllegalArgumentException("comm was finalized before; expected an open one");
    }
    Communicator created = requireOpen();
    return AsyncCommTask.on(
        this,
        () -> {
          state = State.FINALIZED;
          created.close();
          JcclException failure = ((CommunicatorImpl) created).failure();
          if (failure != null) {
            throw FailureDetector.copyOf(failure);
          }
        });
  }

  /**
   * Frees the communicator. A failure that the program has not seen is thrown, or returned as a
   * result code.
   */
  int destroy() {
    checkIdle();
    registered.clear();
    Communicator created = communicator;
    AsyncCommTask latestTask = task;
    try {
      if (created != null) {
        created.close();
      }
    } catch (JcclException unseen) {
      CommHandles.remove(this);
      throw unseen;
    }
    CommHandles.remove(this);
    Throwable unseen =
        created == null || latestTask == null ? null : latestTask.uncollectedFailure();
    return unseen == null ? ResultCodes.SUCCESS : ResultCodes.report(unseen);
  }

  /**
   * Interrupts all operations without waiting, so that the other aborts of a group are not held up
   * by this one.
   */
  void beginAbort() {
    CommHandles.remove(this);
    interrupt();
  }

  void finishAbort() {
    awaitIdle();
    registered.clear();
    Communicator created = communicator; // an init may have succeeded meanwhile
    if (created != null) {
      created.abort();
      created.close();
    }
  }

  /** Returns the record that exit.c uses for calls that come after the JVM has stopped. */
  LongStream exitRecord() {
    CommunicatorImpl rank = (CommunicatorImpl) communicator;
    GpuRank gpu = rank == null ? null : rank.gpu();
    long[] abortWords = gpu == null ? new long[0] : gpu.prepareForExit();
    JcclException unseen = rank == null ? null : rank.unseenFailure();
    long result = unseen == null ? ResultCodes.SUCCESS : ResultCodes.report(unseen);
    return LongStream.concat(
        LongStream.of(handle, result, GpuRank.ABORT, abortWords.length), LongStream.of(abortWords));
  }

  /** Makes all operations in progress fail, without waiting for them to end. */
  void interrupt() {
    Communicator created = communicator;
    if (created != null) {
      created.abort();
    }
    AsyncCommTask latestTask = task;
    if (latestTask != null) {
      latestTask.interrupt();
    }
  }

  void awaitIdle() {
    AsyncCommTask latestTask = task;
    if (latestTask != null) {
      latestTask.join();
    }
    Work latestWork = work;
    if (latestWork != null) {
      latestWork.toCompletableFuture().exceptionally(_ -> null).join();
    }
  }
}
