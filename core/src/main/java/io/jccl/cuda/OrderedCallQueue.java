package io.jccl.cuda;

import io.jccl.call.Call;
import io.jccl.os.Errors;
import io.jccl.wait.Backoff;
import io.jccl.wait.Polling;

/**
 * Tracks GPU calls of one rank that run one after another, whatever their streams: its collectives,
 * or its transfers to or from one peer. A call is identified by its {@linkplain
 * KernelCallArgs#ticket sequence number}. It is first <i>enqueued</i>, then <i>launched</i>, at
 * once or by the {@link FusedLauncher}, and then <i>finished</i>.
 */
final class OrderedCallQueue {
  /**
   * How long a caller yields instead of sleeping while one kernel runs. It is enough to reduce a
   * gigabyte on each of 4 ranks.
   */
  private static final long WATCH_NANOS = 4_000_000;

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

  /** The sequence number of the last call that is not on a user's stream. */
  volatile long lastOffStream;

  /**
   * The stream of the last launch: the id of a user's stream, or the negated handle of one of the
   * rank's own.
   */
  private long lastQueue;

  OrderedCallQueue(GpuScheduler scheduler, int index, KernelStatus status) {
    this.scheduler = scheduler;
    this.index = index;
    this.status = status;
    stallTracker = new StallTracker(scheduler.health.newProbe());
  }

  /** Returns the sequence number that a call gets if it is this queue's next. */
  long ticketOf(Call call) {
    return KernelCallArgs.ticketAfter(enqueued, call.signature);
  }

  /** Enqueues a call, and returns its sequence number. */
  long admit(Call call) {
    long ticket = ticketOf(call);
    retainer.hold(call, ticket);
    enqueued = ticket;
    return ticket;
  }

  long enqueued() {
    return enqueued;
  }

  long launched() {
    return launched;
  }

  void noteLaunch(long ticket) {
    launched = ticket;
  }

  void noteBlocks(int launching) {
    blocks = isBusy() ? Math.max(blocks, launching) : launching;
  }

  /** Returns the most thread blocks that any unfinished program of this queue has. */
  int blocks() {
    return status.finished() < enqueued ? blocks : 0;
  }

  void noteUse(GpuStream stream, long ticket) {
    synchronized (streams) {
      if (!streams.contains(stream.id())) {
        streams.removeIf((_, last) -> hasSucceeded(last));
      }
      streams.put(stream.id(), ticket);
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
  void moveTo(long queue, long handle) {
    if (queue != lastQueue || handle == GpuStream.PER_THREAD) {
      delay(handle, launched);
      lastQueue = queue;
    }
  }

  /**
   * Makes a stream wait until a call has finished, by waiting on the status word. Unlike an event,
   * this needs no call on the earlier stream, which its owner may have destroyed. The wait has no
   * time-out, but every kernel ends and then writes the word.
   */
  void delay(long stream, long ticket) {
    if (status.finished() < ticket) {
      scheduler.device.holdUp(stream, status.addressOfFinished(), ticket);
    }
  }

  /** Whether a kernel of this queue is launched and has not finished. */
  boolean isBusy() {
    return status.finished() < launched && !scheduler.isLost();
  }

  boolean hasSucceeded(long ticket) {
    if (status.finished() < ticket) {
      return false;
    }
    long failed = status.failed();
    return failed == 0 || failed > ticket;
  }

  /** Waits until a deferred call has been launched. Returns false if the rank fails first. */
  boolean awaitLaunch(long ticket) {
    if (launched < ticket) {
      Backoff backoff = new Backoff();
      while (launched < ticket && scheduler.health.failure() == null) {
        if (!pause(backoff)) {
          Polling.sleep(backoff.sleepNanos());
        }
      }
    }
    return launched >= ticket;
  }

  /** Waits until a call has succeeded, or the rank has failed and the call's kernels have ended. */
  void await(long ticket) {
    await(ticket, true);
  }

  /**
   * Waits for a call. Unless {@code outlastsFailure} is set, the wait ends as soon as the rank has
   * failed.
   */
  void await(long ticket, boolean outlastsFailure) {
    Backoff backoff = new Backoff();
    long seen = status.finished();
    while (!hasEnded(ticket) && (outlastsFailure || scheduler.health.failure() == null)) {
      if (pause(backoff)) {
        continue;
      }
      long finished = status.finished();
      if (finished != seen) {
        seen = finished;
        backoff.reset();
      } else if (mayEndSoon() && backoff.stalledNanos() < WATCH_NANOS) {
        Thread.yield(); // Sleeping would add a noticeable part of the kernel's time.
      } else {
        Polling.sleep(backoff.sleepNanos());
      }
    }
  }

  /** Whether a kernel may be running, or is waiting only for its time slice on the GPU. */
  private boolean mayEndSoon() {
    return isBusy() && (status.looked() == 0 || scheduler.connections.sleeps());
  }

  /** Spins or yields once, and returns true. Returns false once it is time to sleep instead. */
  private boolean pause(Backoff backoff) {
    scheduler.gpuGroup.fusedLauncher.catchUp();
    if (backoff.pause()) {
      return true;
    }
    if (Thread.currentThread().isInterrupted() && scheduler.health.failure() == null) {
      scheduler.health.fail(Errors.interrupted());
    }
    return false;
  }

  /** Whether a call has succeeded, or the rank has failed and the call's kernels have ended. */
  boolean hasEnded(long ticket) {
    if (hasSucceeded(ticket)) {
      return true;
    }
    if (scheduler.health.failure() == null) {
      return false;
    }
    // Abort first, because a launch in progress may be waiting for one of these kernels.
    scheduler.abortKernels();
    scheduler.gpuGroup.fusedLauncher.drop(scheduler.collectives);
    return !isBusy() || status.finished() >= ticket;
  }
}
