package io.jccl.cuda;

import io.jccl.call.Call;
import io.jccl.cuda.abi.CallInfo;
import io.jccl.cuda.abi.KernelStatus;
import io.jccl.cuda.driver.GpuContext;
import io.jccl.os.Errors;
import io.jccl.wait.Backoff;
import io.jccl.wait.Polling;

/**
 * Tracks GPU calls of one rank that run one after another, whatever their streams: its collectives,
 * or its transfers to or from one peer. A call is identified by its {@linkplain CallInfo#sequence
 * sequence number}. It is first <i>enqueued</i>, then <i>launched</i>, at once or by the {@link
 * FusedLauncher}, and then <i>finished</i>.
 */
final class OrderedCallQueue {
  /**
   * How long a caller yields instead of sleeping while one kernel runs. It is enough to reduce a
   * gigabyte on each of 4 ranks.
   */
  private static final long MAX_YIELD_NANOS = 4_000_000;

  final GpuScheduler scheduler;

  /** The queue's index within its rank. The queue of collectives is 0. */
  final int index;

  final KernelStatus status;
  final BufferRetainer retainer = new BufferRetainer();
  final GpuCompletion completion = new GpuCompletion(this);
  final StallTracker stallTracker;

  /** The latest call on each exposed stream, by the stream's id. Guarded by itself. */
  private final LastSequenceMap<Long> streams = new LastSequenceMap<>();

  private volatile long enqueued;
  private volatile long launched;
  private volatile int blocks;
  private volatile int capturedBlocks;

  /** The sequence number of the last call that is not on a user's stream. */
  volatile long lastWithoutUserStream;

  /**
   * The stream of the last launch: the id of a user's stream, or the negated handle of one of the
   * rank's own.
   */
  private long lastStreamId;

  OrderedCallQueue(GpuScheduler scheduler, int index, KernelStatus status) {
    this.scheduler = scheduler;
    this.index = index;
    this.status = status;
    stallTracker = new StallTracker(scheduler.failureDetector.newProbe());
  }

  boolean isForCollectives() {
    return index == 0;
  }

  /** Returns the sequence number that a call gets if it is this queue's next. */
  long sequenceOf(Call call) {
    return CallInfo.sequenceAfter(enqueued, call.signature);
  }

  /** Enqueues a call, and returns its sequence number. */
  long enqueue(Call call) {
    long sequence = sequenceOf(call);
    retainer.retain(call, sequence);
    enqueued = sequence;
    return sequence;
  }

  long enqueued() {
    return enqueued;
  }

  long launched() {
    return launched;
  }

  void recordLaunch(long sequence) {
    launched = sequence;
  }

  void recordBlocks(int launching, boolean isCaptured) {
    if (isCaptured) {
      capturedBlocks = Math.max(capturedBlocks, launching);
    } else {
      blocks = isBusy() ? Math.max(blocks, launching) : launching;
    }
  }

  /**
   * Returns the most thread blocks of any launch that is unfinished, or that a graph may replay.
   */
  int blocks() {
    return Math.max(
        status.finished() < enqueued ? blocks : 0, scheduler.graphs.mayRun() ? capturedBlocks : 0);
  }

  void recordUse(GpuStream stream, long sequence) {
    synchronized (streams) {
      if (!streams.contains(stream.id())) {
        streams.removeIf((_, last) -> hasSucceeded(last));
      }
      streams.put(stream.id(), sequence);
    }
  }

  /**
   * Returns the sequence number of the latest call on an exposed stream, through any of its
   * wrappers, or 0.
   */
  long latestOn(GpuStream stream) {
    synchronized (streams) {
      return streams.get(stream.id());
    }
  }

  /**
   * Orders the next launch, on the stream with this id and handle, after the queue's last launch.
   */
  void switchStream(long streamId, long handle) {
    if (streamId != lastStreamId || handle == GpuContext.PER_THREAD_STREAM) {
      makeStreamWait(handle, launched);
      lastStreamId = streamId;
    }
  }

  /**
   * Makes a stream wait until a call has finished, by waiting on the status word. Unlike an event,
   * this needs no call on the earlier stream, which its owner may have destroyed. The wait has no
   * time-out, but every kernel ends and then writes the word.
   */
  void makeStreamWait(long stream, long sequence) {
    if (status.finished() < sequence) {
      scheduler.device.streamWaitValue(stream, status.addressOfFinished(), sequence);
    }
  }

  /** Whether a kernel of this queue is launched and has not finished. */
  boolean isBusy() {
    return status.finished() < launched && !scheduler.isContextLost();
  }

  boolean hasSucceeded(long sequence) {
    if (status.finished() < sequence) {
      return false;
    }
    long failed = status.failed();
    return failed == 0 || failed > sequence;
  }

  /** Waits until a deferred call has been launched. Returns false if the rank fails first. */
  boolean awaitLaunch(long sequence) {
    if (launched < sequence) {
      Backoff backoff = new Backoff();
      while (launched < sequence && scheduler.failureDetector.failure() == null) {
        if (!pause(backoff)) {
          Polling.sleep(backoff.sleepNanos());
        }
      }
    }
    return launched >= sequence;
  }

  /** Waits until a call has succeeded, or the rank has failed and the call's kernels have ended. */
  void await(long sequence) {
    await(sequence, true);
  }

  /**
   * Waits for a call. Unless {@code outlastsFailure} is set, the wait ends as soon as the rank has
   * failed.
   */
  void await(long sequence, boolean outlastsFailure) {
    Backoff backoff = new Backoff();
    long seen = status.finished();
    while (!hasEnded(sequence)
        && (outlastsFailure || scheduler.failureDetector.failure() == null)) {
      if (pause(backoff)) {
        continue;
      }
      long finished = status.finished();
      if (finished != seen) {
        seen = finished;
        backoff.reset();
      } else if (mayEndSoon() && backoff.stalledNanos() < MAX_YIELD_NANOS) {
        Thread.yield(); // Sleeping would add a noticeable part of the kernel's time.
      } else {
        Polling.sleep(backoff.sleepNanos());
      }
    }
  }

  /** Whether a kernel may be running, or is waiting only for its time slice on the GPU. */
  private boolean mayEndSoon() {
    return isBusy() && (status.stalledAt() == 0 || scheduler.connections.isStreamWaitMode);
  }

  /** Spins or yields once, and returns true. Returns false once it is time to sleep instead. */
  private boolean pause(Backoff backoff) {
    scheduler.gpuGroup.fusedLauncher.launchDeferred();
    if (backoff.pause()) {
      return true;
    }
    if (Thread.currentThread().isInterrupted() && scheduler.failureDetector.failure() == null) {
      scheduler.failureDetector.fail(Errors.interrupted());
    }
    return false;
  }

  /** Whether a call has succeeded, or the rank has failed and the call's kernels have ended. */
  boolean hasEnded(long sequence) {
    if (hasSucceeded(sequence)) {
      return true;
    }
    if (scheduler.failureDetector.failure() == null) {
      return false;
    }
    // Abort first, because a launch in progress may be waiting for one of these kernels.
    scheduler.abortKernels();
    scheduler.gpuGroup.fusedLauncher.drop(scheduler.collectives);
    return !isBusy() || status.finished() >= sequence;
  }
}
