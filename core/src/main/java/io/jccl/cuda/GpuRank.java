package io.jccl.cuda;

import static io.jccl.cuda.abi.KernelLimits.MAX_RANKS;
import static java.util.Objects.requireNonNull;

import io.jccl.CudaStream;
import io.jccl.DataType;
import io.jccl.JcclException;
import io.jccl.call.Call;
import io.jccl.call.Operation;
import io.jccl.cuda.abi.AbortWord;
import io.jccl.cuda.connect.BootstrapExchange;
import io.jccl.cuda.connect.GpuInitContext;
import io.jccl.cuda.driver.GpuContext;
import io.jccl.memory.AbstractBuffer;
import io.jccl.os.Errors;
import io.jccl.plan.Planner;
import io.jccl.wait.Polling;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The GPU part of one rank, through which the engine runs calls on GPU memory. Once it is
 * connected, only {@code suspend}, {@code resume}, {@code register} and {@code close} wait for a
 * peer.
 */
public final class GpuRank implements AutoCloseable {
  /** The value of the abort word that ends all waits of kernels and releases their streams. */
  public static final long ABORT = AbortWord.AbortState.RELEASED.ordinal();

  /** How long freed memory may wait to be unmapped, with a margin. */
  private static final long UNMAPPING_NANOS = 3_000_000_000L;

  private @Nullable GpuScheduler scheduler;

  /** Whether the stream was capturing when {@link #checkReady} last checked it. */
  private boolean isCapturing;

  /** Sets up all ranks of a communicator whose ranks are threads. Frees everything if it throws. */
  public static List<GpuRank> connectThreads(List<GpuInitContext> ranks) {
    checkSize(ranks.size(), "ranks of one process", MAX_RANKS);
    return InProcessGpuGroup.ofThreads(ranks).schedulers.stream().map(GpuRank::of).toList();
  }

  private static GpuRank of(GpuScheduler scheduler) {
    GpuRank rank = new GpuRank();
    rank.scheduler = scheduler;
    return rank;
  }

  /** Sets up one rank, while its peers do the same elsewhere. If it throws, close the rank. */
  public void connect(GpuInitContext rank, BootstrapExchange exchange) {
    checkSize(
        Arrays.stream(rank.peers().layout().ranksPerMachine()).max().orElseThrow(),
        "ranks of one machine",
        Long.SIZE);
    scheduler = InProcessGpuGroup.ofOne(rank, exchange).schedulers.getFirst();
    exchange.allGather(0); // Barrier: no rank closes while a peer's buffer registry waits for it.
  }

  private static void checkSize(int size, String what, int max) {
    if (size > max) {
      throw new IllegalArgumentException(
          size + " " + what + " have a GPU; expected at most " + max);
    }
  }

  private GpuScheduler scheduler() {
    return requireNonNull(scheduler);
  }

  /** Allocates zeroed GPU memory, which the returned buffer owns. */
  public AbstractBuffer allocate(DataType type, long count) {
    scheduler().releaseClosed();
    scheduler().device.deferredCleanup.runDueTasks();
    return GpuBuffer.allocating(
        scheduler().device,
        type,
        count,
        scheduler().connections.bufferRegistry.needsExportableMemory());
  }

  /**
   * Lets local peers use a range of GPU memory in place from the next call on, if they can, until
   * the result is run. Any thread may call this.
   */
  public Runnable register(long address, long bytes) {
    return scheduler().connections.bufferRegistry.register(address, bytes);
  }

  /**
   * Waits for this rank's calls and replays, and then frees most of its GPU memory. All ranks call
   * this together. Returns null, or the reason why no rank has done so.
   */
  public @Nullable JcclException suspend(BootstrapExchange exchange) {
    awaitKernels();
    scheduler().releaseClosed();
    JcclException error = scheduler().offload.offload(scheduler().hasGraph(), exchange);
    finishUnmapping();
    return error;
  }

  /** Undoes {@link #suspend}, in the same way. A barrier must follow before any call. */
  public @Nullable JcclException resume(BootstrapExchange exchange) {
    awaitKernels();
    JcclException error = scheduler().offload.restore(exchange);
    if (error != null) {
      finishUnmapping();
    }
    return error;
  }

  private void awaitKernels() {
    Polling.until(
        () -> {
          boolean haveEnded = !scheduler().hasKernel() && !hasUnfinishedWork();
          scheduler().failureDetector.checkAll();
          return haveEnded;
        });
  }

  /**
   * Unmapping is put off while other communicators have kernels on the GPU, so this waits for it.
   */
  private void finishUnmapping() {
    boolean _ =
        Polling.until(
            () -> {
              boolean isIdle = scheduler().openOnDevice.stream().noneMatch(GpuScheduler::isBusy);
              scheduler().device.deferredCleanup.runDueTasks();
              return isIdle;
            },
            UNMAPPING_NANOS);
  }

  /** Returns the size of the GPU memory that {@link #suspend} frees. */
  public long suspendableBytes() {
    return scheduler().offload.suspendableBytes();
  }

  /** Returns the size of the rank's own state, which stays on the GPU. */
  public long persistentBytes() {
    return scheduler().offload.persistentBytes();
  }

  /** Throws unless the stream is open and belongs to this rank's GPU. */
  public void checkStream(CudaStream stream) {
    GpuContext device = scheduler().device;
    if (!(stream instanceof GpuStream ours) || !ours.device().equals(device)) {
      throw new IllegalArgumentException(
          "stream is %s; expected one from newStream or wrapStream of %s"
              .formatted(stream, device));
    }
    if (ours.isClosed()) {
      throw new IllegalArgumentException(stream + " is closed; expected an open stream");
    }
  }

  /** Throws unless this rank's next calls can go on the stream. Call this before each enqueue. */
  public void checkReady(CudaStream stream, boolean hasCollectives) {
    checkStream(stream);
    GpuStream ours = (GpuStream) stream;
    isCapturing = ours.isCapturing();
    if (hasCollectives && !isCapturing) {
      CollectiveQueue queue = scheduler().collectives;
      String reason =
          scheduler()
              .gpuGroup
              .streamConflicts
              .findConflict(queue.groupIndex, ours, queue.callQueue.enqueued() + 1);
      if (reason != null) {
        throw new IllegalArgumentException(reason);
      }
    }
  }

  /** Throws unless the user's argument {@code name} is memory of this rank's GPU. */
  public void checkBuffer(AbstractBuffer buffer, String name) {
    GpuContext device = scheduler().device;
    if (!(buffer instanceof GpuBuffer ours && ours.device().equals(device))) {
      Object place = buffer instanceof GpuBuffer other ? other.device() : "the host";
      throw new IllegalArgumentException(
          "%s (%s) is on %s; expected memory of %s".formatted(name, buffer, place, device));
    }
  }

  /**
   * Starts calls after the earlier calls of their queues, on a stream that {@link #checkReady} has
   * accepted or on the rank's own streams, and empties the group. If this throws, the rank has
   * failed, because its peers depend on these calls.
   */
  public void enqueue(GpuCallGroup group, @Nullable CudaStream stream) {
    try {
      if (!(stream instanceof GpuStream ours)) {
        recordWithoutUserStream(group.collectives);
        recordWithoutUserStream(group.transfers);
        scheduler().enqueue(group, null);
      } else if (isCapturing) {
        scheduler().capture(group, ours.peekHandle());
        ours.recordCapture(scheduler());
      } else {
        claimStream(ours, group.collectives);
        scheduler().enqueueOn(ours, group);
      }
    } catch (JcclException e) {
      throw scheduler().failureDetector.fail(e);
    } catch (IllegalStateException closedMeanwhile) {
      throw scheduler()
          .failureDetector
          .fail(Errors.usage(String.valueOf(closedMeanwhile.getMessage())));
    } finally {
      group.clear();
    }
  }

  private void recordWithoutUserStream(List<Call> calls) {
    for (int i = 0; i < calls.size(); i++) {
      OrderedCallQueue callQueue = scheduler().queueOf(calls.get(i));
      callQueue.lastWithoutUserStream = callQueue.sequenceOf(calls.get(i));
    }
  }

  private void claimStream(GpuStream stream, List<Call> collectives) {
    if (collectives.isEmpty()) {
      return;
    }
    CollectiveQueue queue = scheduler().collectives;
    StreamConflictDetector streamConflicts = scheduler().gpuGroup.streamConflicts;
    streamConflicts.claim(
        queue.groupIndex, stream, queue.callQueue.sequenceOf(collectives.getLast()));
    String reason =
        streamConflicts.findConflict(
            queue.groupIndex, stream, queue.callQueue.sequenceOf(collectives.getFirst()));
    if (reason != null) {
      throw Errors.usage(reason);
    }
  }

  /** Returns the highest call number up to which all collectives on the GPU have succeeded. */
  public long succeeded() {
    OrderedCallQueue callQueue = scheduler().collectives.callQueue;
    long finished = callQueue.status.finished();
    long sequence = callQueue.hasSucceeded(finished) ? finished : callQueue.status.failed() - 1;
    return sequence - 1; // A GPU sequence number is the call's number plus one.
  }

  /** Whether a call is queued, is running or has failed. Any thread may call this. */
  public boolean hasUnfinishedWork() {
    return scheduler != null && scheduler().hasUnfinishedCalls();
  }

  /**
   * After a failure, returns whether a call has not succeeded, or data that it sent have not left
   * the machine.
   */
  public boolean hasLostWork() {
    return scheduler != null && (hasUnfinishedWork() || !awaitSent());
  }

  /**
   * Waits briefly for the data that finished calls have sent to leave the machine. Returns whether
   * they have left.
   */
  public boolean awaitSent() {
    return scheduler().connections.hasSentAll();
  }

  /**
   * Prepares for the JVM to stop. Storing {@link #ABORT} at each of the returned addresses aborts
   * the rank's kernels.
   */
  public long[] prepareForExit() {
    return scheduler().isClosed() ? new long[0] : scheduler().prepareForExit();
  }

  /**
   * Returns the operation that polls an enqueued call until it ends. Each queue has one such
   * operation, which serves one call at a time.
   */
  public Operation completion(Call call) {
    return scheduler().queueOf(call).completion;
  }

  /**
   * After a failure, waits until no kernel uses the buffers of a blocking or submitted call. For a
   * call on a user's stream, the user synchronises that stream instead.
   */
  public void awaitKernelsAfterFailure() {
    scheduler().queues.forEach(callQueue -> callQueue.await(callQueue.lastWithoutUserStream));
  }

  /** Returns what chooses the algorithms of the rank's collectives. */
  public Planner planner() {
    return scheduler().connections.gpuPlanner.planner();
  }

  /** Waits for this rank's calls to finish or fail, and then frees its resources. */
  @Override
  public void close() {
    if (scheduler != null && !scheduler.isClosed()) {
      scheduler.close();
      scheduler.gpuGroup.leave();
    }
  }
}
