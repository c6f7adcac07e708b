package io.jccl.cuda;

import static io.jccl.cuda.abi.AbortWord.AbortState.CLOSED;
import static io.jccl.cuda.abi.AbortWord.AbortState.FAILED;
import static io.jccl.cuda.abi.AbortWord.AbortState.RELEASED;
import static io.jccl.cuda.driver.CudaDriver.cuStreamQuery;

import io.jccl.JcclException;
import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.cuda.abi.AbortWord;
import io.jccl.cuda.abi.Kernels;
import io.jccl.cuda.connect.DeviceCommMemory;
import io.jccl.cuda.connect.GpuConnections;
import io.jccl.cuda.connect.GpuInitContext;
import io.jccl.cuda.connect.GpuMemoryOffload;
import io.jccl.cuda.connect.KernelActivity;
import io.jccl.cuda.driver.CudaDriver;
import io.jccl.cuda.driver.GpuContext;
import io.jccl.cuda.driver.LaunchBarrier;
import io.jccl.cuda.launch.DirectLauncher;
import io.jccl.cuda.launch.LaunchContext;
import io.jccl.cuda.launch.ProgramLauncher;
import io.jccl.cuda.launch.TransferLauncher;
import io.jccl.health.FailureDetector;
import io.jccl.memory.CleanupStack;
import io.jccl.os.Errors;
import io.jccl.settings.Settings;
import io.jccl.trace.Log;
import io.jccl.wait.Polling;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.BooleanSupplier;
import java.util.stream.Collectors;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Owns one rank's call queues, and routes each call to its queue and launcher. */
final class GpuScheduler implements KernelActivity, LaunchBarrier.RankActivity {
  /**
   * How long closing a failed rank waits for its kernels, which may be queued behind other ranks'
   * kernels.
   */
  private static final long CLOSING_NANOS = 1_000_000_000;

  /** How long calls that need the proxy thread may take to finish when the process exits. */
  private static final long EXIT_NANOS = 500_000_000;

  private static final Map<GpuContext, Set<GpuScheduler>> OPEN = new ConcurrentHashMap<>();

  final GpuContext device;
  final Set<GpuScheduler> openOnDevice;
  final FailureDetector failureDetector;
  final InProcessGpuGroup gpuGroup;
  final GpuConnections connections;
  final GpuMemoryOffload offload;
  final StreamGuards guards;
  final CapturedGraphs graphs;
  final CollectiveQueue collectives;

  /** The call queues that have been used. The first is the queue of collectives. */
  final List<OrderedCallQueue> queues = new CopyOnWriteArrayList<>();

  private final @Nullable OrderedCallQueue[] queuesByIndex;
  private final DeviceCommMemory commMemory;
  private final TransferQueue transfers;
  private final SideStreams sideStreams;
  private final ReplayOrder replayOrder;
  private final long ownStream;
  private final BooleanSupplier isBusy = this::isBusy;
  private volatile boolean isContextLost;
  private volatile boolean closed;
  private final AtomicBoolean isEnqueuing = new AtomicBoolean();
  private boolean warnedOfHeldStream; // guarded by this

  GpuScheduler(
      GpuInitContext context,
      InProcessGpuGroup gpuGroup,
      int groupIndex,
      GpuConnections connections,
      DeviceCommMemory commMemory,
      CleanupStack cleanup) {
    this.gpuGroup = gpuGroup;
    this.connections = connections;
    this.commMemory = commMemory;
    device = context.gpu();
    offload = new GpuMemoryOffload(device, connections, commMemory, cleanup);
    openOnDevice = openOn(device);
    failureDetector = context.failureDetector();
    queuesByIndex = new OrderedCallQueue[1 + 2 * connections.grid.ranks()];
    queue(0);
    replayOrder =
        new ReplayOrder(this, device, context.settings().get(Settings.GRAPH_MIXING_SUPPORT));
    boolean hasOwnGpu = connections.grid.ranksPerGpu() == 1 || connections.grid.asSeparateGpus();
    graphs = new CapturedGraphs(device, replayOrder, hasOwnGpu);
    sideStreams = new SideStreams(device);
    Kernels kernels = Kernels.of(device, context.settings());
    guards = new StreamGuards(device, kernels, commMemory.abortWord);
    LaunchContext launchContext =
        new LaunchContext(device, kernels, connections, commMemory, new QueueResourceTracker(this));
    TransferLauncher transferLauncher = new TransferLauncher(launchContext);
    transfers = new TransferQueue(this, transferLauncher, replayOrder);
    ProgramLauncher programLauncher = new ProgramLauncher(launchContext, cleanup);
    ownStream = device.createStream();
    collectives =
        new CollectiveQueue(
            this,
            groupIndex,
            new DirectLauncher(launchContext),
            programLauncher,
            transferLauncher,
            ownStream);
  }

  /** Returns the schedulers of the open ranks on a GPU. */
  static Set<GpuScheduler> openOn(GpuContext device) {
    return OPEN.computeIfAbsent(device, _ -> ConcurrentHashMap.newKeySet());
  }

  /** Makes this rank known to the other users of its GPU, until it closes. */
  void open() {
    openOn(device).add(this);
    device.deferredCleanup.addUser(isBusy);
    LaunchBarrier.addRank(this);
  }

  OrderedCallQueue queueOf(Call call) {
    return queue(
        call.kind.isTransfer() ? 1 + 2 * call.peer + (call.kind == CallKind.SEND ? 1 : 0) : 0);
  }

  OrderedCallQueue queue(int index) {
    OrderedCallQueue queue = queuesByIndex[index];
    if (queue == null) {
      queue = new OrderedCallQueue(this, index, commMemory.status(index));
      queuesByIndex[index] = queue;
      queues.add(queue);
    }
    return queue;
  }

  /**
   * Puts calls on a user's stream. This blocks if CUDA's queue has filled up behind a kernel that
   * holds the stream. So a failure during this method releases the streams, and is thrown here.
   */
  void enqueueOn(GpuStream stream, GpuCallGroup group) {
    isEnqueuing.setRelease(true);
    try {
      stream.enqueue(this, group);
    } finally {
      isEnqueuing.set(false);
    }
    throwIfReleasedUnreported();
  }

  /** Puts calls on an exposed stream or, if that is null, on the rank's own streams. */
  void enqueue(GpuCallGroup group, @Nullable GpuStream exposed) {
    if (exposed != null) {
      group.markHoldsStream();
    }
    if (group.transfers.isEmpty()) {
      enqueueCollectives(group.collectives, exposed);
    } else if (exposed == null) {
      transfers.enqueueOnOwnStreams(group.transfers);
      enqueueCollectives(group.collectives, null);
    } else if (group.collectives.isEmpty()) {
      transfers.enqueue(group.transfers, exposed, exposed.peekHandle());
    } else {
      transfers.enqueue(group.transfers, exposed, sideStreams.fork(exposed.peekHandle()));
      enqueueCollectives(group.collectives, exposed);
      sideStreams.join(exposed.peekHandle());
    }
    connections.bufferRegistry.endGroup();
    connections.wakeProxy();
  }

  private void enqueueCollectives(List<Call> calls, @Nullable GpuStream exposed) {
    GpuStream stream = exposed != null ? exposed : replayOrder.ownStreamFor(calls);
    if (stream == null) {
      collectives.enqueue(calls, null);
    } else {
      replayOrder.beforeLaunch(calls, stream.peekHandle());
      collectives.enqueue(calls, stream);
      replayOrder.afterLaunch(calls, stream.peekHandle());
    }
  }

  /** Records calls in the graph that a stream is capturing. */
  void capture(GpuCallGroup group, long stream) {
    group.markHoldsStream();
    Map<OrderedCallQueue, List<Call>> byQueue =
        Stream.concat(group.collectives.stream(), group.transfers.stream())
            .collect(Collectors.groupingBy(this::queueOf));
    graphs.begin(stream, byQueue);
    boolean isMixed = !group.transfers.isEmpty() && !group.collectives.isEmpty();
    transfers.capture(group.transfers, isMixed ? sideStreams.fork(stream) : stream);
    collectives.capture(group.collectives, stream);
    if (isMixed) {
      sideStreams.join(stream);
    }
    graphs.end(stream, byQueue.keySet());
    connections.wakeProxy();
  }

  /** Frees closed memory that no call uses any more. */
  void releaseClosed() {
    queues.forEach(queue -> queue.retainer.releaseClosed(queue.status.finished()));
    graphs.releaseDestroyed();
  }

  /** Whether a kernel of this rank is known to be queued or running. */
  boolean isBusy() {
    for (int i = 0; i < queues.size(); i++) {
      OrderedCallQueue queue = queues.get(i);
      if (queue.isBusy()
          || (queue.status.stalledAt() != 0 && queue.status.failed() == 0 && !isContextLost)) {
        return true;
      }
    }
    return !isContextLost && guards.isBusy();
  }

  @Override
  public boolean mayRun() {
    return graphs.mayRun() || isBusy();
  }

  @Override
  public BooleanSupplier whenCallsHaveSucceeded() {
    Map<OrderedCallQueue, Long> made =
        queues.stream().collect(Collectors.toMap(queue -> queue, OrderedCallQueue::enqueued));
    return () ->
        made.entrySet().stream().allMatch(last -> last.getKey().hasSucceeded(last.getValue()));
  }

  @Override
  public boolean isOn(GpuContext gpu) {
    return device.equals(gpu);
  }

  @Override
  public boolean hasKernel() {
    return isBusy()
        || replayOrder.hasUnfinishedReplay()
        || (!closed
            && queues.stream().anyMatch(queue -> queue.status.finished() < queue.enqueued()));
  }

  @Override
  public boolean hasGraph() {
    return graphs.mayRun();
  }

  /** Whether a call has been enqueued or replayed, and has not yet succeeded. */
  boolean hasUnfinishedCalls() {
    return queues.stream()
        .anyMatch(
            queue ->
                !queue.hasSucceeded(queue.enqueued())
                    || queue.status.failed() != 0
                    || queue.status.stalledAt() != 0);
  }

  /**
   * After a failure, makes the rank's kernels stop waiting, and ends its stream waits. The streams
   * stay held until the program has seen the failure, or has a waiting thread that is about to see
   * it.
   */
  synchronized void abortKernels() {
    if (!closed) {
      boolean isReported =
          failureDetector.isSeen()
              || failureDetector.isAwaited()
              || (isEnqueuing.get() && hasHeldStream());
      commMemory.abortWord.raiseTo(isReported ? RELEASED : FAILED);
      connections.signalWaitFlags();
    }
  }

  /** Logs a failure once if it holds a stream, because the program may never check for errors. */
  synchronized void warnOfHeldStream(JcclException failure) {
    if (!warnedOfHeldStream && !isReleased() && hasHeldStream()) {
      warnedOfHeldStream = true;
      Log.warnUser(
          ("a call of rank %d on a GPU stream has failed. The work behind it waits until the"
                  + " program gets the error or aborts, and after %d s CUDA fails. The error is: %s")
              .formatted(connections.rank, AbortWord.HOLD_SECONDS, failure.getMessage()));
    }
  }

  private boolean hasHeldStream() {
    return queues.stream().anyMatch(queue -> queue.status.hasHeldStream());
  }

  /** Throws the rank's failure, if there is one, and marks it as seen by the program. */
  void throwFailure() {
    failureDetector.markSeen();
    failureDetector.check();
  }

  /**
   * Throws the failure if streams were released before the program saw it. Call this after any wait
   * that lets {@link #abortKernels} release them.
   */
  void throwIfReleasedUnreported() {
    if (failureDetector.failure() != null && isReleased() && !failureDetector.isSeen()) {
      throwFailure();
    }
  }

  private synchronized boolean isReleased() {
    return closed || commMemory.abortWord.get() == RELEASED;
  }

  /**
   * Prepares for all Java threads to stop. Returns the addresses of the words that end this rank's
   * waits and release its streams when they are set to {@code RELEASED}.
   */
  long[] prepareForExit() {
    if (connections.spansMachines()
        && !Polling.until(
            () -> !hasUnfinishedCalls() || failureDetector.failure() != null, EXIT_NANOS)) {
      failureDetector.fail(
          Errors.usage("the process has exited before its calls between machines ended"));
    }
    if (failureDetector.failure() != null) {
      abortKernels();
    }
    return LongStream.concat(LongStream.of(commMemory.abortWord.address()), connections.waitFlags())
        .toArray();
  }

  /**
   * Fails the rank if any kernel, even a user's, has faulted, because CUDA then runs nothing more
   * in this context.
   */
  void checkContext() {
    int result = device.invoke(cuStreamQuery, ownStream);
    if (result != CudaDriver.SUCCESS && result != CudaDriver.NOT_READY) {
      failureDetector.fail(cuStreamQuery.error(result));
      isContextLost = true;
    }
  }

  boolean isContextLost() {
    return isContextLost;
  }

  boolean isClosed() {
    return closed;
  }

  /** Runs an action unless the rank has closed, and keeps the rank from closing meanwhile. */
  synchronized void unlessClosed(Runnable action) {
    if (!closed) {
      action.run();
    }
  }

  /**
   * Waits for the rank's calls to finish or fail, and for their messages to leave the machine. A
   * kernel that has still not started by then keeps its memory until it has ended.
   */
  void close() {
    queues.forEach(queue -> queue.await(queue.enqueued(), false));
    guards.close();
    // A graph replay may still be waiting.
    Polling.until(() -> !isBusy() || failureDetector.failure() != null);
    connections.stop();
    if (failureDetector.failure() != null) {
      abortKernels();
      BooleanSupplier haveEnded =
          () ->
              queues.stream().allMatch(queue -> queue.hasEnded(queue.enqueued()))
                  && !guards.isBusy();
      boolean _ = Polling.until(haveEnded, CLOSING_NANOS);
    }
    synchronized (this) {
      boolean isReported =
          failureDetector.isSeen() || (failureDetector.failure() != null && hasUnfinishedCalls());
      if (!isReported && graphs.mayRun()) {
        commMemory.abortWord.raiseTo(CLOSED); // No watchdog is left to end a replay's waits.
        connections.signalWaitFlags();
      }
      closed = true;
    }
    openOn(device).remove(this);
    device.deferredCleanup.removeUser(isBusy);
    device.deferredCleanup.when(
        () -> !isBusy(), () -> queues.forEach(queue -> queue.retainer.releaseAll()));
  }

  /** Frees the streams and events. Call this once no kernel of the group can run any more. */
  void free() {
    LaunchBarrier.removeRank(this);
    queues.forEach(queue -> queue.status.detach());
    transfers.close();
    sideStreams.close();
    replayOrder.close();
    device.destroyStream(ownStream);
  }
}
