package io.jccl.engine;

import static java.util.Objects.requireNonNull;

import io.jccl.CudaStream;
import io.jccl.JcclException;
import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.cuda.GpuCallGroup;
import io.jccl.cuda.GpuRank;
import io.jccl.cuda.connect.BootstrapExchange;
import io.jccl.health.FailureDetector;
import io.jccl.host.HostContext;
import io.jccl.host.fusion.FusionPlanner;
import io.jccl.memory.HostBuffer;
import io.jccl.os.Errors;
import io.jccl.peers.Peers;
import io.jccl.peers.state.SharedRankState;
import io.jccl.settings.LogSubsystem;
import io.jccl.trace.Log;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.jspecify.annotations.Nullable;

/**
 * Assigns sequence numbers to a rank's recorded calls, and starts them in one of three ways:
 * blocking, in the background or on a stream. Each way may still refuse the batch, by throwing
 * before any call has started.
 */
public final class Dispatcher {
  private final int rank;
  private final SharedRankState sharedState;
  private final FailureDetector failureDetector;
  private final Log log;
  private final HostOperations host;
  private final @Nullable GpuRank gpu;
  private final ProgressThread progressThread;
  private final CallSequencer sequencer;
  private final FusionPlanner fusionPlanner;
  private final PendingCalls pendingCalls;
  private final CallInstrumentation instrumentation;
  private final GpuCallGroup gpuCalls = new GpuCallGroup();

  /** The number of sends from this rank to itself, minus its receives from itself. */
  private long unmatchedSelfSends;

  /**
   * Calls that were refused outside the {@link SingleCallerGuard}, and have not yet used up their
   * sequence numbers.
   */
  private final Queue<RefusedCall> refused = new ConcurrentLinkedQueue<>();

  private volatile boolean hasRefused;
  private final BackgroundWork background = new BackgroundWork();

  public Dispatcher(
      HostContext context, @Nullable GpuRank gpu, CallInstrumentation instrumentation) {
    this.instrumentation = instrumentation;
    rank = context.peers().rank();
    sharedState = context.peers().sharedState();
    failureDetector = context.failureDetector();
    log = context.log();
    this.gpu = gpu;
    host = new HostOperations(context);
    sequencer = new CallSequencer(context.peers(), failureDetector.refusalTracker());
    fusionPlanner = new FusionPlanner(context);
    pendingCalls =
        new PendingCalls(
            context.peers().size(),
            call -> call.onGpu ? requireNonNull(gpu).completion(call) : host.of(call),
            sharedState.history(),
            instrumentation.counters);
    progressThread =
        new ProgressThread(
            new ProgressEngine(pendingCalls, context, instrumentation.counters, this::haltGpu),
            failureDetector,
            sharedState.wakeup(),
            rank);
  }

  /** Refuses a batch that would deadlock on an unmatched transfer between this rank and itself. */
  private void checkBlocking(CallBatch batch) {
    long batchSelfSends = selfSends(batch);
    if (batchSelfSends != 0
        && Long.signum(unmatchedSelfSends + batchSelfSends) == Long.signum(batchSelfSends)) {
      throw new IllegalArgumentException(
          "peer is %d, this rank itself; expected the matching %s in the same group, or submitted"
              .formatted(rank, batchSelfSends > 0 ? "recv" : "send"));
    }
  }

  /** Runs the batch on this thread. */
  public void run(CallBatch batch) {
    checkBlocking(batch);
    if (Thread.currentThread().isInterrupted()) {
      failBatch(batch, Errors.interrupted());
    }
    start(batch, null);
    progressThread.run(batch);
    if (batch.failure != null) {
      throw FailureDetector.copyOf(batch.failure);
    }
  }

  /** Refuses a batch whose buffers the background thread could not access. */
  private static void checkBackground(CallBatch batch) {
    for (int i = 0; i < batch.size(); i++) {
      Call call = batch.call(i);
      for (int b = 0; b < call.bufferCount(); b++) {
        if (call.buffer(b) instanceof HostBuffer buffer && buffer.isConfined()) {
          throw new IllegalArgumentException(
              "submit: %s has a buffer (%s) in a confined arena; expected Arena.ofShared()"
                  .formatted(call.kind, buffer));
        }
      }
    }
  }

  /** Returns an empty batch for {@link #submit}. */
  public CallBatch newBackgroundBatch() {
    return new CallBatch(new WorkImpl(failureDetector, background));
  }

  public void submit(CallBatch batch) {
    checkBackground(batch);
    // Starting the thread may throw, so it happens before the calls get their sequence numbers.
    progressThread.ensureThread();
    requireNonNull(batch.work).begin(batch.usesGpu());
    start(batch, null);
    progressThread.submit(batch);
  }

  /** Refuses a batch that cannot be enqueued on a stream. */
  private void checkStream(CallBatch batch, CudaStream stream) {
    boolean hasCollectives = false;
    for (int i = 0; i < batch.size(); i++) {
      Call call = batch.call(i);
      call.onGpu |= call.kind == CallKind.BARRIER;
      hasCollectives |= !call.kind.isTransfer();
      if (!call.onGpu) {
        throw new IllegalArgumentException(
            call.kind + " on a stream has no GPU buffer; expected GPU memory");
      }
    }
    checkBlocking(batch);
    requireNonNull(gpu).checkReady(stream, hasCollectives);
  }

  public void enqueue(CallBatch batch, CudaStream stream) {
    checkStream(batch, stream);
    start(batch, stream);
    for (int i = 0; i < batch.size(); i++) {
      // The history counts a call as done once it is enqueued, since the stream takes over.
      sharedState.history().recordCompletion(batch.call(i));
    }
    batch.end(null);
  }

  /** Returns the collectives with which ranks exchange set-up data before their first call. */
  public BootstrapExchange exchange(Peers peers) {
    return new HostBootstrapExchange(peers, failureDetector, host);
  }

  /**
   * Returns the number of completed collectives. If the rank has failed, this first waits for its
   * calls to end.
   */
  public long completedCollectives() {
    if (failureDetector.failure() != null) {
      // The failure counts as seen, since the caller either throws it or is recovering from it.
      failureDetector.markSeen();
      progressThread.close();
    }
    return Math.max(sequencer.widen(pendingCalls.completed()), gpu == null ? 0 : gpu.succeeded());
  }

  /** Returns the sequence number of the last collective that was made or refused. */
  public long lastCollectiveNumber() {
    return sequencer.lastCollectiveNumber();
  }

  /** Returns whether submitted or enqueued calls are in progress. Any thread may call this. */
  public boolean hasUnfinishedWork() {
    return background.isUnfinished() || (gpu != null && gpu.hasUnfinishedWork());
  }

  /**
   * Returns whether any submitted or enqueued call has not succeeded. The answer is only meaningful
   * after the rank has failed.
   */
  public boolean hasLostWork() {
    return background.hasUnreportedFailure() || (gpu != null && gpu.hasLostWork());
  }

  /**
   * Discards a batch that has thrown. Its calls use up their sequence numbers, unless the rank has
   * failed.
   */
  public void refuse(CallBatch batch, Throwable reason) {
    batch.refuseFrom(0, reason);
    batch.refusals.forEach(refusal -> refuseLater(refusal.call()));
    batch.refusals.clear();
    skipRefused();
  }

  /**
   * Queues a refused call, which uses up its sequence number before the next call starts. Any
   * thread may call this.
   */
  public void refuseLater(RefusedCall call) {
    if (failureDetector.failure() == null) {
      refused.add(call);
      hasRefused = true;
    }
  }

  /** Uses up the sequence numbers of the calls that {@link #refuseLater} has queued. */
  public void skipRefused() {
    if (hasRefused) {
      hasRefused = false;
      for (RefusedCall call; (call = refused.poll()) != null; ) {
        sequencer.skip(call);
      }
    }
  }

  /** Finishes pending work. */
  public void close() {
    skipRefused();
    sharedState.markClosing();
    progressThread.close();
    host.close();
  }

  /**
   * Assigns sequence numbers to the calls. GPU calls are also launched at once, which keeps them in
   * order.
   */
  private void start(CallBatch batch, @Nullable CudaStream stream) {
    try {
      skipRefused();
      unmatchedSelfSends += selfSends(batch);
      for (int i = 0; i < batch.size(); i++) {
        skipRefusalsAt(batch, i);
        register(batch, batch.call(i), stream != null);
      }
      skipRefusalsAt(batch, batch.size());
      if (batch.size() >= FusionPlanner.MIN_CALLS && stream == null) {
        offerToFuse(batch);
      }
      if (!gpuCalls.isEmpty()) {
        requireNonNull(gpu).enqueue(gpuCalls, stream);
      }
    } catch (JcclException e) {
      failBatch(batch, e);
    } catch (RuntimeException | Error e) {
      failBatch(batch, Errors.internal("a call failed with " + e, e));
    }
  }

  /**
   * Uses up the sequence numbers of the calls that were refused just before the given position in
   * the batch.
   */
  private void skipRefusalsAt(CallBatch batch, int position) {
    while (!batch.refusals.isEmpty() && batch.refusals.getFirst().position() == position) {
      sequencer.skip(batch.refusals.removeFirst().call());
    }
  }

  private void offerToFuse(CallBatch batch) {
    for (int i = 0; i < batch.size(); i++) {
      fusionPlanner.add(batch.call(i));
    }
    fusionPlanner.endRun();
  }

  private void register(CallBatch batch, Call call, boolean onStream) {
    sequencer.assignSignature(call);
    instrumentation.onCall(batch, call, onStream);
    if (log.isEnabled(LogSubsystem.COLL)) {
      log.info(LogSubsystem.COLL, "rank " + rank + ": " + call);
    }
    if (call.onGpu) {
      gpuCalls.add(call);
      if (call.kind == CallKind.SEND) {
        // A short send does not wait for its receiver, so it would not notice that the receiver has
        // gone.
        failureDetector.checkReceiver(call.peer);
      } else if (call.kind != CallKind.RECV) {
        sharedState.recordGpuCall(call);
      }
    }
  }

  private void failBatch(CallBatch batch, JcclException cause) {
    JcclException failure = failureDetector.fail(cause);
    failureDetector.markSeen();
    haltGpu();
    batch.end(failure);
    throw failure;
  }

  private void haltGpu() {
    if (gpu != null) {
      gpu.awaitKernelsAfterFailure();
    }
  }

  private long selfSends(CallBatch batch) {
    long balance = 0;
    for (int i = 0; i < batch.size(); i++) {
      Call call = batch.call(i);
      if (call.kind.isTransfer() && call.peer == rank) {
        balance += call.kind == CallKind.SEND ? 1 : -1;
      }
    }
    return balance;
  }
}
