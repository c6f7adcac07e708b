package io.jccl.engine;

import static java.util.Objects.requireNonNull;

import io.jccl.CudaStream;
import io.jccl.JcclException;
import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.cuda.BootstrapExchange;
import io.jccl.cuda.GpuCallGroup;
import io.jccl.cuda.GpuRank;
import io.jccl.health.FailureDetector;
import io.jccl.host.HostContext;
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
 * Gives a rank's recorded calls their place in the order, and sets them going in one of three ways.
 * Each way may still refuse the batch, by throwing before any call has started.
 */
public final class Dispatcher {
  private final int rank;
  private final SharedRankState sharedState;
  private final FailureDetector health;
  private final Log log;
  private final HostOperations host;
  private final @Nullable GpuRank gpu;
  private final ProgressThread progressThread;
  private final CallSequencer sequencer;
  private final PendingCalls pendingCalls;
  private final CallInstrumentation instrumentation;
  private final GpuCallGroup onGpu = new GpuCallGroup();

  /** Sends to this rank itself, less its receives from itself. */
  private long unmatchedSelfSends;

  /** Calls that were refused outside the turnstile, and have yet to take their numbers. */
  private final Queue<RefusedCall> refused = new ConcurrentLinkedQueue<>();

  private volatile boolean hasRefused;
  private final BackgroundWork background = new BackgroundWork();

  public Dispatcher(
      HostContext context, @Nullable GpuRank gpu, CallInstrumentation instrumentation) {
    this.instrumentation = instrumentation;
    rank = context.peers().rank();
    sharedState = context.peers().sharedState();
    health = context.health();
    log = context.log();
    this.gpu = gpu;
    host = new HostOperations(context);
    sequencer = new CallSequencer(context.peers(), health.refusalTracker());
    pendingCalls =
        new PendingCalls(
            context.peers().size(),
            call -> call.onGpu ? requireNonNull(gpu).completion(call) : host.of(call),
            sharedState.history(),
            instrumentation.counters);
    progressThread =
        new ProgressThread(
            new ProgressEngine(pendingCalls, context, instrumentation.counters, this::haltGpu),
            health,
            sharedState.wakeup(),
            rank);
  }

  /** Refuses a batch in which this rank would wait for itself for ever. */
  private void checkBlocking(CallBatch batch) {
    long own = selfSends(batch);
    if (own != 0 && Long.signum(unmatchedSelfSends + own) == Long.signum(own)) {
      throw new IllegalArgumentException(
          "peer is %d, this rank itself; expected the matching %s in the same group, or submitted"
              .formatted(rank, own > 0 ? "recv" : "send"));
    }
  }

  /** Runs the batch on this thread. */
  public void run(CallBatch batch) {
    checkBlocking(batch);
    if (Thread.currentThread().isInterrupted()) {
      abandon(batch, Errors.interrupted());
    }
    start(batch, null);
    progressThread.run(batch);
    if (batch.failure != null) {
      throw FailureDetector.again(batch.failure);
    }
  }

  /** Refuses a batch whose buffers the background thread could not touch. */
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

  /** An empty batch for {@link #submit}. */
  public CallBatch newBackgroundBatch() {
    return new CallBatch(new WorkImpl(health, background));
  }

  public void submit(CallBatch batch) {
    checkBackground(batch);
    progressThread.hire(); // which may throw, so before the calls take their place in the order
    requireNonNull(batch.work).begin(batch.usesGpu());
    start(batch, null);
    progressThread.submit(batch);
  }

  /** Refuses a batch that cannot go on a stream. */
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
      sharedState.history().tick(batch.call(i)); // the rest is up to the stream
    }
    batch.end(null);
  }

  /** For what ranks tell each other before their first call. */
  public BootstrapExchange exchange(Peers peers) {
    return new HostBootstrapExchange(peers, health, host);
  }

  /** How many collectives are done. If the rank has failed, its calls have ended by then. */
  public long progress() {
    if (health.failure() != null) {
      health.markSeen(); // only a program that is recovering gets any further
      progressThread.close();
    }
    return Math.max(sequencer.widen(pendingCalls.completed()), gpu == null ? 0 : gpu.succeeded());
  }

  /** The number of the last collective that was made or refused. */
  public long collectives() {
    return sequencer.collectives();
  }

  /** Whether submitted or enqueued calls are under way. Any thread may ask. */
  public boolean hasUnfinishedWork() {
    return background.isUnfinished() || (gpu != null && gpu.hasUnfinishedWork());
  }

  /** Whether, after the rank has failed, any submitted or enqueued call has not succeeded. */
  public boolean hasLostWork() {
    return background.isLost() || (gpu != null && gpu.hasLostWork());
  }

  /** Gives up a batch that has thrown. Its calls take their numbers, unless the rank has failed. */
  public void refuse(CallBatch batch, Throwable reason) {
    batch.refuseFrom(0, reason);
    batch.gaps.forEach(gap -> refuseLater(gap.call()));
    batch.gaps.clear();
    skipRefused();
  }

  /** Has a refused call take its number before the next call does. Any thread may call this. */
  public void refuseLater(RefusedCall call) {
    if (health.failure() == null) {
      refused.add(call);
      hasRefused = true;
    }
  }

  /** Numbers what {@link #refuseLater} was given. */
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
    sharedState.showClosing();
    progressThread.close();
    host.close();
  }

  /** Numbers the calls. Those on the GPU are launched at once, which keeps their order. */
  private void start(CallBatch batch, @Nullable CudaStream stream) {
    try {
      skipRefused();
      unmatchedSelfSends += selfSends(batch);
      for (int i = 0; i < batch.size(); i++) {
        skipGaps(batch, i);
        number(batch, batch.call(i), stream != null);
      }
      skipGaps(batch, batch.size());
      if (!onGpu.isEmpty()) {
        requireNonNull(gpu).enqueue(onGpu, stream);
      }
    } catch (JcclException e) {
      abandon(batch, e);
    } catch (RuntimeException | Error e) {
      abandon(batch, Errors.internal("a call broke off with " + e, e));
    }
  }

  /** Numbers the calls that were refused just before the batch's call at some position. */
  private void skipGaps(CallBatch batch, int position) {
    while (!batch.gaps.isEmpty() && batch.gaps.getFirst().position() == position) {
      sequencer.skip(batch.gaps.removeFirst().call());
    }
  }

  private void number(CallBatch batch, Call call, boolean onStream) {
    sequencer.sign(call);
    instrumentation.made(batch, call, onStream);
    if (log.logs(LogSubsystem.COLL)) {
      log.info(LogSubsystem.COLL, "rank " + rank + ": " + call);
    }
    if (call.onGpu) {
      onGpu.add(call);
      if (call.kind == CallKind.SEND) {
        health.checkReceiver(call.peer); // a short send waits for nobody, so it would not find out
      } else if (call.kind != CallKind.RECV) {
        sharedState.noteGpuCall(call);
      }
    }
  }

  private void abandon(CallBatch batch, JcclException cause) {
    JcclException failure = health.fail(cause);
    health.markSeen();
    haltGpu();
    batch.end(failure);
    throw failure;
  }

  private void haltGpu() {
    if (gpu != null) {
      gpu.halt();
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
