package io.jccl.nccl;

import io.jccl.Communicator;
import io.jccl.CudaDevice;
import io.jccl.JcclException;
import io.jccl.UniqueId;
import io.jccl.Work;
import io.jccl.call.CallKind;
import io.jccl.communicator.CommunicatorImpl;
import io.jccl.cuda.GpuRank;
import io.jccl.health.FailureDetector;
import io.jccl.os.Errors;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/**
 * The state behind an {@code ncclComm_t}. Unlike a {@link Communicator}, it exists while its init
 * is still running and after it has been finalized. Any thread may query its state or abort it.
 */
final class NcclComm {
  private enum Stage {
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

  private volatile Stage stage = Stage.OPEN;

  /** Null until the init has succeeded. */
  private volatile @Nullable Communicator engine;

  /** The latest task that concerns this communicator. */
  private volatile @Nullable AsyncCommTask task;

  /** The latest calls on host memory, if this communicator is non-blocking. */
  private volatile @Nullable Work work;

  private volatile @Nullable UniqueId growthId;

  NcclComm(long handle, CommConfig config) {
    this.handle = handle;
    this.config = config;
    cache = new PointerCache(config.config().device().orElse(null));
    ops = new NcclReduceOps(config.config().device().isPresent());
  }

  int ordinal() {
    return config.config().device().map(CudaDevice::ordinal).orElse(-1);
  }

  void adopt(Communicator made) {
    engine = made;
  }

  /** Records a task as this communicator's latest, and returns the previous one. */
  @Nullable AsyncCommTask follow(AsyncCommTask next) {
    AsyncCommTask previous = task;
    task = next;
    return previous;
  }

  void follow(Work next) {
    work = next;
  }

  private boolean isBusy() {
    AsyncCommTask latest = task;
    Work moving = work;
    return (latest != null && !latest.isDone()) || (moving != null && !moving.isDone());
  }

  /** Returns the result for {@code ncclCommGetAsyncError}. */
  int state() {
    // A blocking communicator reports ready even while another thread is in a call such as a split.
    if (isBusy() && (!config.blocking() || engine == null)) {
      return ResultCodes.IN_PROGRESS;
    }
    AsyncCommTask latest = task;
    Communicator made = engine;
    Throwable failure = latest == null || latest.isAwaited() ? null : latest.collectFailure();
    if (failure != null) {
      return ResultCodes.report(failure);
    }
    if (stage == Stage.FINALIZED
        && made instanceof CommunicatorImpl rank
        && rank.failure() != null) {
      return ResultCodes.report(rank.failure());
    }
    try {
      if (made != null && stage == Stage.OPEN) {
        made.check();
      }
    } catch (JcclException | IllegalStateException e) {
      if (stage == Stage.OPEN) { // otherwise another thread has just revoked or finalized it
        return ResultCodes.report(e);
      }
    }
    return ResultCodes.SUCCESS;
  }

  /**
   * Returns the communicator, which may have failed or been closed. Throws if an operation is in
   * progress.
   */
  Communicator settled() {
    checkIdle();
    return made();
  }

  /** Returns the communicator, even while an operation is in progress on it. */
  Communicator made() {
    Communicator made = engine;
    if (made == null) {
      throw new IllegalArgumentException(
          "the init of comm has failed, or has not ended; expected a ready communicator");
    }
    return made;
  }

  private void checkIdle() {
    if (isBusy()) {
      throw new IllegalArgumentException(
          "comm is still ncclInProgress; poll ncclCommGetAsyncError until it is not");
    }
  }

  /** Returns the communicator if it is idle, and neither revoked nor finalized. */
  Communicator open() {
    Communicator made = settled();
    if (stage != Stage.OPEN) {
      throw Errors.usage(
          "comm was " + (isRevoked() ? "revoked" : "finalized") + "; expected an open one");
    }
    return made;
  }

  boolean isRevoked() {
    return stage == Stage.REVOKED;
  }

  /**
   * Uses up the sequence number of a refused call, as the Java API does.
   *
   * @param kind null for an operation that would have made several calls, such as a split
   */
  void refuse(@Nullable CallKind kind, int peer, Throwable reason) {
    if (engine instanceof CommunicatorImpl rank && stage == Stage.OPEN) {
      rank.refuse(kind, peer, reason);
    }
  }

  UniqueId newGrowthId() {
    open();
    UniqueId id = UniqueId.create();
    growthId = id;
    return id;
  }

  /**
   * Returns the id that {@link #newGrowthId} created last, and forgets it, since an id works only
   * once.
   */
  @Nullable UniqueId takeGrowthId() {
    UniqueId id = growthId;
    growthId = null;
    return id;
  }

  void revoke() {
    if (engine == null || stage != Stage.OPEN) {
      throw new IllegalArgumentException("comm is not ready, or was revoked or finalized before");
    }
    stage = Stage.REVOKED;
    interrupt();
    awaitQuiet();
  }

  AsyncCommTask finish() {
    if (stage == Stage.FINALIZED) {
      throw new IllegalArgumentException("comm was finalized before; expected an open one");
    }
    Communicator made = open();
    return AsyncCommTask.on(
        this,
        () -> {
          stage = Stage.FINALIZED;
          made.close();
          JcclException failure = ((CommunicatorImpl) made).failure();
          if (failure != null) {
            throw FailureDetector.copyOf(failure);
          }
        });
  }

  /** Frees the communicator, and returns a failure that the program has not seen. */
  int destroy() {
    checkIdle();
    Communicator made = engine;
    AsyncCommTask latest = task;
    try {
      if (made != null) {
        made.close();
      }
    } catch (JcclException unseen) {
      CommHandles.remove(this);
      throw unseen;
    }
    CommHandles.remove(this);
    Throwable unseen = made == null || latest == null ? null : latest.uncollectedFailure();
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
    awaitQuiet();
    Communicator made = engine; // an init may have succeeded meanwhile
    if (made != null) {
      made.abort();
      made.close();
    }
  }

  /** Returns the record that exit.c uses for calls that come after the JVM has stopped. */
  LongStream lateCallRecord() {
    CommunicatorImpl rank = (CommunicatorImpl) engine;
    GpuRank gpu = rank == null ? null : rank.gpu();
    long[] words = gpu == null ? new long[0] : gpu.prepareForExit();
    JcclException unseen = rank == null ? null : rank.unseenFailure();
    long result = unseen == null ? ResultCodes.SUCCESS : ResultCodes.report(unseen);
    return LongStream.concat(
        LongStream.of(handle, result, GpuRank.ABORT, words.length), LongStream.of(words));
  }

  /** Makes all operations in progress fail, without waiting for them to end. */
  void interrupt() {
    Communicator made = engine;
    if (made != null) {
      made.abort();
    }
    AsyncCommTask latest = task;
    if (latest != null) {
      latest.interrupt();
    }
  }

  void awaitQuiet() {
    AsyncCommTask latest = task;
    if (latest != null) {
      latest.join();
    }
    Work moving = work;
    if (moving != null) {
      moving.toCompletableFuture().exceptionally(_ -> null).join();
    }
  }
}
