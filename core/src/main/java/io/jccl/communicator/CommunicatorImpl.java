package io.jccl.communicator;

import static java.util.Objects.requireNonNull;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.Counters;
import io.jccl.CudaStream;
import io.jccl.DataType;
import io.jccl.JcclException;
import io.jccl.ReduceOp;
import io.jccl.UniqueId;
import io.jccl.Work;
import io.jccl.call.CallKind;
import io.jccl.call.Timeout;
import io.jccl.cuda.GpuRank;
import io.jccl.cuda.connect.GpuInitContext;
import io.jccl.diagnosis.FlightRecorder;
import io.jccl.diagnosis.StatusServer;
import io.jccl.engine.AbstractCollectives;
import io.jccl.engine.ArgumentChecker;
import io.jccl.engine.BatchRecorder;
import io.jccl.engine.BufferAllocator;
import io.jccl.engine.ByteArrayCollectives;
import io.jccl.engine.CallBatch;
import io.jccl.engine.CallInstrumentation;
import io.jccl.engine.Dispatcher;
import io.jccl.engine.RefusedCall;
import io.jccl.engine.SingleCallerGuard;
import io.jccl.health.FailureDetector;
import io.jccl.host.HostContext;
import io.jccl.os.Errors;
import io.jccl.peers.Peers;
import io.jccl.trace.Log;
import io.jccl.transport.Links;
import java.util.List;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Implements {@link Communicator}. Every call passes the {@link SingleCallerGuard}, is recorded in
 * a {@link CallBatch}, and goes to the {@link Dispatcher}. A call that throws before it has started
 * is refused, and still uses up its sequence number.
 */
public final class CommunicatorImpl extends AbstractCollectives implements Communicator {
  private final RankInitParams params;
  private final Peers peers;
  private final @Nullable Links links;
  private final FailureDetector failureDetector;
  private final Log log;
  private final @Nullable GpuRank gpu;
  private final SingleCallerGuard guard = new SingleCallerGuard();
  private final BatchRecorder recorder;
  private final CallInstrumentation instrumentation;
  private final Dispatcher dispatcher;
  private final BufferAllocator allocator;
  private final Reconfiguration reconfiguration;
  private final Suspension suspension;
  private final FlightRecorder flightRecorder;
  private StatusServer.@Nullable StatusRegistration statusRegistration; // set by open

  /** The batch that is reused for every call except those of {@link #submit}. */
  private final CallBatch foreground = new CallBatch(null);

  private @Nullable CallView lastStreamView;

  CommunicatorImpl(
      RankInitParams params, Peers peers, FailureDetector failureDetector, @Nullable GpuRank gpu) {
    super(Timeout.of(failureDetector.timeout()));
    this.params = params.withAddressFrom(peers);
    this.peers = peers;
    this.failureDetector = failureDetector;
    this.gpu = gpu;
    log = params.log();
    recorder =
        new BatchRecorder(new ArgumentChecker(rank(), size(), gpu), timeout, this::refuseUnknown);
    links =
        peers.remotePeers() == null
            ? null
            : new Links(peers, log, () -> params.enterGpuContext(rank()));
    HostContext context = new HostContext(peers, links, failureDetector, params.settings(), log);
    instrumentation = new CallInstrumentation(context, params.name());
    dispatcher = new Dispatcher(context, gpu, instrumentation);
    allocator = new BufferAllocator(peers.localPeers(), gpu);
    reconfiguration =
        new Reconfiguration(this.params, peers, failureDetector, dispatcher::completedCollectives);
    suspension =
        new Suspension(
            guard,
            failureDetector,
            gpu,
            new GuardedCalls(timeout),
            dispatcher.exchange(peers),
            size());
    InitLog.write(context, params.name());
    flightRecorder = new FlightRecorder(params.name(), peers, params.settings());
    failureDetector.setFailureListener(flightRecorder::record);
  }

  /**
   * Completes init. If the rank's GPU is not yet connected to those of its peers, this connects it
   * first.
   */
  CommunicatorImpl open(@Nullable GpuInitContext unconnected) {
    statusRegistration = StatusServer.register(params.name(), failureDetector.stallReporter());
    if (unconnected != null) {
      try {
        requireNonNull(gpu).connect(unconnected, dispatcher.exchange(peers));
      } catch (RuntimeException e) {
        // The peers are waiting for this rank, so they must be told of the failure.
        failureDetector.fail(
            e instanceof JcclException known
                ? known
                : Errors.usage(String.valueOf(e.getMessage())));
        failureDetector.markSeen();
        close();
        throw e;
      }
    }
    failureDetector.open();
    ExitHook.add(this);
    log.info(this + " (" + peers + ") - Init COMPLETE");
    return this;
  }

  @Override
  public int rank() {
    return peers.rank();
  }

  @Override
  public int size() {
    return peers.size();
  }

  /** Returns the number of ranks on each machine, for {@code jccl tune}. */
  public int[] ranksOnEachMachine() {
    return peers.layout().ranksPerMachine();
  }

  /** Returns the other ranks and how they are reached, for {@code jccl doctor}. */
  public Peers peers() {
    return peers;
  }

  @Override
  protected Collectives viewWith(Timeout other) {
    return new CallView(null, other);
  }

  @Override
  protected void makeCall(
      CallKind kind, @Nullable Buffer send, @Nullable Buffer recv, ReduceOp op, int peer) {
    make(null, timeout, kind, send, recv, op, peer);
  }

  private void make(
      @Nullable CudaStream stream,
      Timeout timeout,
      CallKind kind,
      @Nullable Buffer send,
      @Nullable Buffer recv,
      ReduceOp op,
      int peer) {
    enter();
    try {
      failureDetector.beginCall();
      recorder.add(foreground, timeout, kind, send, recv, op, peer);
      dispatch(stream);
    } catch (Throwable e) {
      discardBatch(foreground, e);
      throw e;
    } finally {
      guard.leave();
    }
  }

  /** Bypasses the inherited group, whose lambda would be allocated on every call. */
  @Override
  public void allToAll(List<Buffer> send, List<Buffer> recv) {
    allToAll(null, timeout, send, recv);
  }

  private void allToAll(
      @Nullable CudaStream stream, Timeout timeout, List<Buffer> send, List<Buffer> recv) {
    enter();
    try {
      failureDetector.beginCall();
      recorder.addUneven(foreground, timeout, send, recv);
      dispatch(stream);
    } catch (Throwable e) {
      discardBatch(foreground, e);
      throw e;
    } finally {
      guard.leave();
    }
  }

  @Override
  public void group(Consumer<Collectives> calls) {
    group(null, timeout, calls);
  }

  private void group(@Nullable CudaStream stream, Timeout timeout, Consumer<Collectives> calls) {
    enter();
    try {
      failureDetector.beginCall();
      recorder.addGroup(foreground, timeout, calls);
      dispatch(stream);
    } catch (Throwable e) {
      discardBatch(foreground, e);
      throw e;
    } finally {
      guard.leave();
    }
  }

  @Override
  public Work submit(Consumer<Collectives> calls) {
    CallBatch batch = dispatcher.newBackgroundBatch();
    enter();
    try {
      failureDetector.beginCall();
      recorder.addGroup(batch, timeout, calls);
      dispatcher.submit(batch);
      return requireNonNull(batch.work);
    } catch (Throwable e) {
      discardBatch(batch, e);
      throw e;
    } finally {
      guard.leave();
    }
  }

  private void dispatch(@Nullable CudaStream stream) {
    if (stream == null) {
      dispatcher.run(foreground);
    } else {
      dispatcher.enqueue(foreground, stream);
    }
  }

  /** Enters the guard for a call. The call is refused if another one is in progress. */
  private void enter() {
    IllegalStateException refusal = guard.tryEnter();
    if (refusal != null) {
      guard.checkOpen();
      guard.checkSuspended(false);
      dispatcher.refuseLater(RefusedCall.unknown(refusal));
      throw refusal;
    }
  }

  /** Handles any exception from a call. The batch counts as refused, unless the rank has failed. */
  private void discardBatch(CallBatch batch, Throwable thrown) {
    if (thrown instanceof JcclException) {
      failureDetector.markSeen();
    }
    dispatcher.refuse(batch, thrown);
  }

  @Override
  protected void refuseUnknown(Throwable reason) {
    refuse(null, 0, reason);
  }

  /**
   * Uses up the sequence number of a call that was refused before it reached this class. Any thread
   * may call this.
   *
   * @param kind the kind of call, or null if it is unknown
   */
  public void refuse(@Nullable CallKind kind, int peer, Throwable reason) {
    if (guard.isSuspended()) {
      return;
    }
    dispatcher.refuseLater(new RefusedCall(kind, peer, reason));
    if (guard.tryEnter() == null) {
      try {
        dispatcher.skipRefused();
      } finally {
        guard.leave();
      }
    }
  }

  @Override
  public Collectives on(CudaStream stream) {
    guard.checkOpen();
    try {
      if (gpu == null) {
        throw new IllegalArgumentException(
            "a stream needs a communicator whose Config has a device");
      }
      gpu.checkStream(stream);
    } catch (RuntimeException e) {
      refuseUnknown(e);
      throw e;
    }
    CallView calls = lastStreamView;
    if (calls == null || !stream.equals(calls.stream)) {
      calls = new CallView(stream, timeout);
      lastStreamView = calls;
    }
    return calls;
  }

  /** Allocation involves no peer, so it uses no sequence number. */
  @Override
  public Buffer allocate(DataType type, long count) {
    IllegalStateException refusal = guard.tryEnter();
    if (refusal != null) {
      throw refusal;
    }
    try {
      return allocator.allocate(type, count);
    } finally {
      guard.leave();
    }
  }

  @Override
  public byte[] broadcastBytes(byte @Nullable [] data, int root) {
    return runGuarded(calls -> ByteArrayCollectives.broadcast(calls, rank(), data, root));
  }

  @Override
  public List<byte[]> allGatherBytes(byte[] data) {
    return runGuarded(calls -> ByteArrayCollectives.allGather(calls, size(), data));
  }

  @Override
  public @Nullable Communicator split(int color, int key) {
    return split(color, key, params.config());
  }

  @Nullable Communicator split(int color, int key, Config config) {
    return runGuarded(
            calls ->
                Optional.ofNullable(
                    new Split(
                            calls,
                            params.withConfig(config),
                            peers,
                            failureDetector,
                            dispatcher.completedCollectives())
                        .run(color, key)))
        .orElse(null);
  }

  @Override
  public Communicator shrink() {
    return runGuarded(calls -> passBuffersTo(reconfiguration.shrink(calls)));
  }

  @Override
  public Communicator grow(int size, UniqueId id) {
    return runGuarded(calls -> passBuffersTo(reconfiguration.grow(calls, size, id)), true);
  }

  @Override
  public @Nullable Communicator admitReplacements() {
    return runGuarded(calls -> reconfiguration.admitReplacements(calls).map(this::passBuffersTo))
        .orElse(null);
  }

  private CommunicatorImpl passBuffersTo(CommunicatorImpl successor) {
    successor.allocator.inherit(allocator);
    return successor;
  }

  Reconfiguration reconfiguration() {
    return reconfiguration;
  }

  private <T> T runGuarded(Function<Collectives, T> work) {
    return runGuarded(work, false);
  }

  /**
   * Runs an action that makes several calls, and keeps other threads and {@code close} out
   * meanwhile.
   *
   * @param staysInStep whether all ranks still have the same sequence number if the action fails
   *     after its first call
   */
  private <T> T runGuarded(Function<Collectives, T> work, boolean staysInStep) {
    enter();
    long before = dispatcher.lastCollectiveNumber();
    try {
      return work.apply(new GuardedCalls(timeout));
    } catch (Throwable e) {
      if (!(staysInStep
          && e instanceof JcclException
          && dispatcher.lastCollectiveNumber() > before)) {
        foreground.refuse(RefusedCall.unknown(e));
      }
      discardBatch(foreground, e);
      throw e;
    } finally {
      guard.leave();
    }
  }

  @Override
  public int parentRank(int rank) {
    return reconfiguration.parentRank(rank);
  }

  @Override
  public long parentProgress(int rank) {
    return reconfiguration.parentProgress(rank);
  }

  @Override
  public void check() {
    guard.checkOpen();
    try {
      failureDetector.checkAll();
    } catch (JcclException e) {
      failureDetector.markSeen();
      throw e;
    }
  }

  /** Returns this rank's own failure, or null. This does not mark the failure as seen. */
  public @Nullable JcclException failure() {
    return failureDetector.failure();
  }

  /**
   * Returns the failure of submitted or enqueued work if the program has not seen it, or else null.
   */
  public @Nullable JcclException unseenFailure() {
    JcclException failure = failureDetector.failure();
    return failure != null && !failureDetector.isSeen() && dispatcher.hasLostWork()
        ? failure
        : null;
  }

  FlightRecorder flightRecorder() {
    return flightRecorder;
  }

  /** Returns what suspends and resumes this rank, for {@code libnccl.so.2}. */
  public Suspension suspension() {
    return suspension;
  }

  /** Returns the rank's GPU state, or null if it has no device. */
  public @Nullable GpuRank gpu() {
    return gpu;
  }

  @Override
  public Counters counters() {
    return instrumentation.counters.read();
  }

  @Override
  public void abort() {
    reconfiguration.cancel();
    failureDetector.abort(Errors.aborted(), this::hasUnfinishedCalls);
  }

  /**
   * Tells the peers that the process is exiting normally, unless this rank has unfinished calls or
   * unsent data.
   */
  void beginExit() {
    if (!hasUnfinishedCalls() && (gpu == null || gpu.awaitSent())) {
      failureDetector.refusalTracker().beginExit();
    }
  }

  private boolean hasUnfinishedCalls() {
    return guard.isOccupied() || dispatcher.hasUnfinishedWork();
  }

  @Override
  public void close() {
    boolean failed = failureDetector.failure() != null;
    if (failed) {
      reconfiguration.cancel();
    }
    if (!guard.close(failed)) {
      return;
    }
    ExitHook.remove(this);
    failureDetector.addAwaiters(1);
    try (flightRecorder;
        var _ = statusRegistration;
        instrumentation;
        peers;
        links;
        failureDetector;
        gpu;
        allocator) {
      dispatcher.close();
    }
    log.info(this + " - Destroy COMPLETE");
    JcclException unseen = unseenFailure();
    if (unseen != null) {
      failureDetector.markSeen();
      throw FailureDetector.copyOf(unseen);
    }
  }

  @Override
  public String toString() {
    return "comm " + params.name() + " rank " + rank() + " nranks " + size();
  }

  /** Makes blocking calls for a thread that has already entered the guard. */
  private final class GuardedCalls extends AbstractCollectives {
    GuardedCalls(Timeout timeout) {
      super(timeout);
    }

    @Override
    protected Collectives viewWith(Timeout other) {
      return new GuardedCalls(other);
    }

    @Override
    protected void refuseUnknown(Throwable reason) {
      CommunicatorImpl.this.refuseUnknown(reason);
    }

    @Override
    protected void makeCall(
        CallKind kind, @Nullable Buffer send, @Nullable Buffer recv, ReduceOp op, int peer) {
      run(() -> recorder.add(foreground, timeout, kind, send, recv, op, peer));
    }

    @Override
    public void group(Consumer<Collectives> calls) {
      run(() -> recorder.addGroup(foreground, timeout, calls));
    }

    private void run(Runnable record) {
      try {
        failureDetector.beginCall();
        record.run();
        dispatcher.run(foreground);
      } catch (Throwable e) {
        discardBatch(foreground, e);
        throw e;
      }
    }
  }

  /**
   * A view of the communicator that has another time-out, or that enqueues its calls on a stream.
   */
  private final class CallView extends AbstractCollectives {
    final @Nullable CudaStream stream;

    CallView(@Nullable CudaStream stream, Timeout timeout) {
      super(timeout);
      this.stream = stream;
    }

    @Override
    protected Collectives viewWith(Timeout other) {
      return new CallView(stream, other);
    }

    @Override
    protected void refuseUnknown(Throwable reason) {
      CommunicatorImpl.this.refuseUnknown(reason);
    }

    @Override
    protected void makeCall(
        CallKind kind, @Nullable Buffer send, @Nullable Buffer recv, ReduceOp op, int peer) {
      CommunicatorImpl.this.make(stream, timeout, kind, send, recv, op, peer);
    }

    @Override
    public void allToAll(List<Buffer> send, List<Buffer> recv) {
      CommunicatorImpl.this.allToAll(stream, timeout, send, recv);
    }

    @Override
    public void group(Consumer<Collectives> calls) {
      CommunicatorImpl.this.group(stream, timeout, calls);
    }
  }
}
