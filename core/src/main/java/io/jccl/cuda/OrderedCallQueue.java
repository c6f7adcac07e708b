package io.jccl.cuda;

import io.jccl.call.Call;
import io.jccl.os.Errors;
import io.jccl.wait.Backoff;
import io.jccl.wait.Polling;

/**
 * GPU calls of one rank that run one after another, whatever their streams: its collectives, or its
 * transfers to or from one peer. A call is known by its {@linkplain KernelCallArgs#ticket ticket}.
 * It is <i>enqueued</i>, then <i>launched</i>, at once or by the {@link FusedLauncher}, and then
 * <i>finished</i>.
 */
final class OrderedCallQueue {
  /**
   * How long a caller stays awake for one kernel: enough to reduce a gigabyte on each of 4 ranks.
   */
  private static final long WATCH_NANOS = 4_000_000;

  final GpuScheduler scheduler;

  /** 0 for collectives. */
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

  /** The ticket of the last call that is on no stream of the user's. */
  volatile long lastOffStream;

  /** What took the last launch: a user's stream by its id, or one of ours by its negated handle. */
  private long lastQueue;

  OrderedCallQueue(GpuScheduler scheduler, int index, KernelStatus status) {
    this.scheduler = scheduler;
    this.index = index;
    this.status = status;
    stallTracker = new StallTracker(scheduler.health.newProbe());
  }

  /** The ticket that a call gets if it is this lane's next. */
  long ticketOf(Call call) {
    return KernelCallArgs.ticketAfter(enqueued, call.signature);
  }

  /** Enqueues a call, and returns its ticket. */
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

  /** The most blocks that one of its unfinished programs has. */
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

  /** The latest call on an exposed stream, through any of its wrappers, or 0. */
  long latestOn(GpuStream stream) {
    synchronized (streams) {
      return streams.get(stream.id());
    }
  }

  /** Has a launch on a stream, which is known as {@code queue}, follow the lane's last one. */
  void moveTo(long queue, long handle) {
    if (queue != lastQueue || handle == GpuStream.PER_THREAD) {
      delay(handle, launched);
      lastQueue = queue;
    }
  }

  /**
   * Unlike an event, this needs no call on the earlier stream, which its owner may have destroyed.
   * It has no time-out, but every kernel ends and then writes the word.
   */
  void delay(long stream, long ticket) {
    if (status.finished() < ticket) {
      scheduler.device.holdUp(stream, status.addressOfFinished(), ticket);
    }
  }

  /** Whether a kernel of this lane is queued or running. */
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

  /** Waits while a call that goes apart is held back. False if the rank fails instead. */
  boolean awaitLaunch(long ticket) {
    if (launched < ticket) {
      Backoff backoff = new Backoff();
      while (launched < ticket && scheduler.health.failure() == null) {
        if (!pause(backoff)) {
          Polling.sleep(backoff.napNanos());
        }
      }
    }
    return launched >= ticket;
  }

  /** Waits until a call has succeeded, or the rank has failed and the call's kernels have ended. */
  void await(long ticket) {
    await(ticket, true);
  }

  /** The same, but if not {@code outlastsFailure} it ends as soon as the rank has failed. */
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
        Thread.yield(); // a sleeper would be late by a part of the kernel's time
      } else {
        Polling.sleep(backoff.napNanos());
      }
    }
  }

  /** Whether a kernel may be at work, or only waits for its turn on the GPU. */
  private boolean mayEndSoon() {
    return isBusy() && (status.looked() == 0 || scheduler.connections.sleeps());
  }

  /** Spins or yields once. Returns false instead once it is time to sleep. */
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

  /**
   * Whether a call has succeeded, or else the rank has failed and the call's kernels have ended.
   */
  boolean hasEnded(long ticket) {
    if (hasSucceeded(ticket)) {
      return true;
    }
    if (scheduler.health.failure() == null) {
      return false;
    }
    scheduler.abortKernels(); // first, since a launch that is under way may wait for one of them
    scheduler.gpuGroup.fusedLauncher.drop(scheduler.collectives);
    return !isBusy() || status.finished() >= ticket;
  }
}
