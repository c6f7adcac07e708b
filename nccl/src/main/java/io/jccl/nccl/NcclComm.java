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
 * What an {@code ncclComm_t} stands for. Unlike a {@link Communicator}, it exists while its init is
 * still running and after it was finalized. Any thread may ask for its state, or abort it.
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

  /** The latest calls on host memory, if this communicator does not block. */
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

  /** Makes this communicator wait for a task. Returns the one that it waited for before. */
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

  /** The answer of {@code ncclCommGetAsyncError}. */
  int state() {
    // Another thread's blocking call, such as a split, leaves a communicator that blocks ready.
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
      if (stage == Stage.OPEN) { // or else another thread has just revoked or finalized it
        return ResultCodes.report(e);
      }
    }
    return ResultCodes.SUCCESS;
  }

  /** The communicator, which may have failed or been closed, once nothing is in progress. */
  Communicator settled() {
    checkIdle();
    return made();
  }

  /** The communicator, whatever is in progress on it. */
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

  /** The communicator, to move data with. */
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
   * Gives a call that was not made its place in the order, as the Java API does.
   *
   * @param kind null for a call that would have made several, such as a split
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

  /** The id that {@link #newGrowthId} made last, which serves once. */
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
            throw FailureDetector.again(failure);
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

  /** Ends all waiting at once, so that the other aborts of a group need not wait for this one. */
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

  /** Describes this communicator for calls that come after the JVM has stopped: see exit.c. */
  LongStream lateCallRecord() {
    CommunicatorImpl rank = (CommunicatorImpl) engine;
    GpuRank gpu = rank == null ? null : rank.gpu();
    long[] words = gpu == null ? new long[0] : gpu.prepareForExit();
    JcclException unseen = rank == null ? null : rank.unseenFailure();
    long result = unseen == null ? ResultCodes.SUCCESS : ResultCodes.report(unseen);
    return LongStream.concat(
        LongStream.of(handle, result, GpuRank.ABORT, words.length), LongStream.of(words));
  }

  /** Makes whatever is in progress fail, and does not wait for that. */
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
