package io.jccl.engine;

import io.jccl.JcclException;
import io.jccl.call.Call;
import io.jccl.call.Operation;
import io.jccl.call.Operation.PollResult;
import io.jccl.call.Timeout;
import io.jccl.health.FailureDetector;
import io.jccl.health.StallMonitor;
import io.jccl.health.WaitDependency;
import io.jccl.host.HostContext;
import io.jccl.os.Errors;
import io.jccl.peers.LocalPeers;
import io.jccl.peers.state.StallInfo;
import io.jccl.trace.CounterRecorder;
import io.jccl.transport.Links;
import io.jccl.transport.TcpSockets;
import io.jccl.wait.Backoff;
import io.jccl.wait.MonotonicClock;
import io.jccl.wait.WakeupSignal;
import java.util.List;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;

/**
 * Polls a rank's pending calls and does all of its waiting, on the caller's thread or on the
 * background thread. Any exception fails the rank and ends all of its calls.
 */
final class ProgressEngine implements StallMonitor.StalledCalls {
  static final BooleanSupplier NEVER = () -> false;

  /**
   * The minimum time between two diagnoses, per rank. A diagnosis examines every rank, so it must
   * be rarer in a large communicator.
   */
  private static final long DIAGNOSIS_NANOS_PER_RANK = 200_000;

  private final PendingCalls pendingCalls;
  private final FailureDetector failureDetector;
  private final StallMonitor stallMonitor;
  private final CounterRecorder counters;
  private final Runnable haltGpu;
  private final int size;
  private final LocalPeers localPeers;
  private final @Nullable TcpSockets sockets;
  private final WakeupSignal wakeup;
  private final Backoff backoff = new Backoff();
  private long nextDiagnosisNanos = MonotonicClock.nanoTime();

  /** The batch in which the rank's caller is blocked, or null. */
  private @Nullable CallBatch blockingBatch;

  ProgressEngine(
      PendingCalls pendingCalls, HostContext context, CounterRecorder counters, Runnable haltGpu) {
    this.counters = counters;
    this.pendingCalls = pendingCalls;
    this.haltGpu = haltGpu;
    failureDetector = context.failureDetector();
    stallMonitor = new StallMonitor(context.peers(), failureDetector, this);
    size = context.peers().size();
    localPeers = context.peers().localPeers();
    wakeup = context.peers().sharedState().wakeup();
    Links links = context.links();
    sockets = links == null ? null : links.sockets();
  }

  void add(CallBatch batch) {
    counters.begin(batch.bytes);
    pendingCalls.add(batch);
    onProgress();
  }

  private void onProgress() {
    backoff.reset();
    counters.progressed();
    stallMonitor.end();
  }

  /**
   * Spins once, or returns false if spinning is no longer worthwhile. Only a long spin is counted
   * as waiting, because counting reads the clock.
   */
  private boolean spin() {
    if (backoff.hasSpunLong()) {
      counters.idle();
    }
    return backoff.spin();
  }

  /** Progresses all calls until the batch has ended, successfully or not. */
  void runToCompletion(CallBatch batch) {
    if (batch.size() == 1 && pendingCalls.isEmpty()) {
      pollInline(batch);
    } else {
      add(batch);
    }
    if (batch.unfinished > 0) {
      blockingBatch = batch;
      while (batch.unfinished > 0) {
        step(NEVER);
      }
      blockingBatch = null;
    }
  }

  /**
   * Polls a single call directly for as long as spinning is worthwhile, and only then adds it to
   * the pending calls. Queueing it would cost a third of a small collective's time.
   */
  private void pollInline(CallBatch batch) {
    counters.begin(batch.bytes);
    try {
      Operation operation = pendingCalls.start(batch.call(0));
      backoff.reset();
      for (PollResult progress; (progress = operation.poll()) != PollResult.DONE; ) {
        if (progress == PollResult.MOVED) {
          failureDetector.check();
          backoff.reset();
          counters.progressed();
        } else if (!spin()) {
          pendingCalls.resume(batch, operation);
          return;
        }
      }
      pendingCalls.markDone(batch.call(0));
      pendingCalls.succeed(batch);
    } catch (Throwable e) {
      batch.end(fail(e, true));
    }
  }

  /**
   * Ends a blocking batch that has not started, if the rank has failed. Returns whether the rank
   * has failed.
   */
  boolean endIfFailed(CallBatch batch) {
    JcclException failure = failureDetector.failure();
    if (failure != null) {
      batch.end(fail(failure, true));
    }
    return failure != null;
  }

  boolean isIdle() {
    return pendingCalls.isEmpty();
  }

  /**
   * Polls once and, if no call made progress, waits for a bounded time.
   *
   * @param hasOtherWork whether this thread has something else to do, and so must not sleep.
   *     Whoever makes this true must also send the wake-up signal.
   */
  void step(BooleanSupplier hasOtherWork) {
    try {
      failureDetector.check();
      if (pendingCalls.poll()) {
        onProgress();
      } else if (!spin()) {
        pause(hasOtherWork);
      }
    } catch (Throwable e) {
      pendingCalls.fail(fail(e, blockingBatch != null));
    }
  }

  private void pause(BooleanSupplier hasOtherWork) {
    counters.idle();
    if (backoff.pause()) {
      counters.idle();
    } else {
      sleep(hasOtherWork);
    }
  }

  private void sleep(BooleanSupplier hasOtherWork) {
    // Diagnose first, and poll once more before failing: a peer may have done its part just before
    // it left.
    JcclException failure = diagnose(backoff.stalledNanos());
    wakeup.arm();
    if (sockets != null) {
      sockets.prepareToSleep();
    }
    try {
      if (pendingCalls.poll()) {
        onProgress();
      } else if (failure != null) {
        throw failure;
      } else if (!hasOtherWork.getAsBoolean() && failureDetector.failure() == null) {
        sleepFor(backoff.sleepNanos());
        counters.idle();
      }
    } finally {
      wakeup.disarm();
    }
  }

  /**
   * Sleeps on the wake-up signal or on the sockets, since no single wait covers both. The signal is
   * preferred while a local peer is awaited, because socket buffers can absorb a delay.
   */
  private void sleepFor(long nanos) {
    if (sockets == null || awaitsLocalPeer()) {
      wakeup.sleep(nanos);
    } else {
      sockets.sleep(nanos);
    }
  }

  private boolean awaitsLocalPeer() {
    for (int localRank = 0; localRank < localPeers.size(); localRank++) {
      if (pendingCalls.awaiting(localPeers.rankAt(localRank)) != null) {
        return true;
      }
    }
    return false;
  }

  /** Returns the reason why further waiting is pointless, or null if none is known. */
  private @Nullable JcclException diagnose(long stalledNanos) {
    long now = MonotonicClock.nanoTime();
    if (now - nextDiagnosisNanos < 0) {
      return null;
    }
    nextDiagnosisNanos = now + size * DIAGNOSIS_NANOS_PER_RANK;
    localPeers.checkLiveness();
    JcclException failure = failureDetector.peerFailure(stalledNanos);
    for (int peer = 0; failure == null && peer < size; peer++) {
      Call call = pendingCalls.awaiting(peer);
      if (call != null) {
        failure = failureDetector.diagnose(call, peer, stalledNanos);
      }
    }
    if (failure == null && Thread.currentThread().isInterrupted()) {
      return Errors.interrupted();
    }
    return failure != null ? failure : stallMonitor.check(stalledNanos);
  }

  @Override
  public Timeout shortestTimeout() {
    return pendingCalls.shortestTimeout();
  }

  @Override
  public List<WaitDependency> dependencies() {
    return pendingCalls.dependencies();
  }

  @Override
  public StallInfo describe(long id, Timeout timeout) {
    List<WaitDependency> urgent =
        dependencies().stream().filter(each -> each.timeout().equals(timeout)).toList();
    return new StallInfo(
        id,
        urgent.isEmpty() ? pendingCalls.mostUrgentCall().callRecord() : urgent.getFirst().call(),
        urgent.stream().map(WaitDependency::peer).distinct().toList(),
        blockingBatch != null || failureDetector.mayBeAwaited(),
        blockingBatch == null ? List.of() : pendingCalls.unfinished(blockingBatch));
  }

  /**
   * Fails the rank. This must happen before a failed batch ends, because that returns its buffers
   * to the caller.
   */
  private JcclException fail(Throwable e, boolean isThrownToUser) {
    JcclException failure = failureDetector.fail(toJcclException(e));
    if (isThrownToUser) {
      // This must precede the halt, because the kernels to halt may be queued behind one that holds
      // its stream until the failure is seen.
      failureDetector.markSeen();
    }
    stallMonitor.end();
    counters.end(false);
    haltGpu.run();
    return failure;
  }

  private JcclException toJcclException(Throwable e) {
    if (e instanceof JcclException known) {
      return known;
    }
    // The exception may be a symptom: a peer that fails or dies takes its memory with it, perhaps
    // in the middle of a read.
    JcclException cause = failureDetector.peerFailure(0);
    if (cause != null) {
      return cause;
    }
    return e instanceof IllegalStateException
        ? Errors.withCause(Errors.usage("a buffer's arena was closed while a call used it"), e)
        : Errors.internal("a call failed with " + e, e);
  }
}
