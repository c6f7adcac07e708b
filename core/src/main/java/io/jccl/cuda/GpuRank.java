package io.jccl.cuda;

import static io.jccl.cuda.KernelSource.MAX_RANKS;
import static java.util.Objects.requireNonNull;

import io.jccl.CudaStream;
import io.jccl.DataType;
import io.jccl.JcclException;
import io.jccl.call.Call;
import io.jccl.call.Operation;
import io.jccl.memory.AbstractBuffer;
import io.jccl.os.Errors;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** The GPU side of one rank. Once it is connected, no method but {@code close} waits for a peer. */
public final class GpuRank implements AutoCloseable {
  /** Each rank keeps slots for every other. */
  private static final int MOST_RANKS = 1024;

  /** The value that ends all waits of kernels, and lets go of their streams. */
  public static final long ABORT = AbortWord.State.RELEASED.ordinal();

  private @Nullable GpuScheduler scheduler;

  /** What {@link #checkReady} last found of its stream. */
  private boolean isCapturing;

  /** Sets up all ranks of a communicator of threads. Frees everything if it throws. */
  public static List<GpuRank> connectThreads(List<GpuInitContext> ranks) {
    checkSize(ranks.size(), "ranks of one process", MAX_RANKS);
    return InProcessGpuGroup.ofThreads(ranks).schedulers.stream().map(GpuRank::of).toList();
  }

  private static GpuRank of(GpuScheduler scheduler) {
    GpuRank rank = new GpuRank();
    rank.scheduler = scheduler;
    return rank;
  }

  /** Sets up a rank whose peers do the same elsewhere. Frees everything if it throws. */
  public void connect(GpuInitContext rank, BootstrapExchange exchange) {
    checkSize(rank.peers().size(), "ranks", MOST_RANKS);
    checkSize(
        Arrays.stream(rank.peers().layout().seats()).max().orElseThrow(),
        "ranks of one machine",
        Long.SIZE);
    scheduler = InProcessGpuGroup.ofOne(rank, exchange).schedulers.getFirst();
  }

  private static void checkSize(int size, String what, int most) {
    if (size > most) {
      throw new IllegalArgumentException(
          size + " " + what + " have a GPU; expected at most " + most);
    }
  }

  private GpuScheduler scheduler() {
    return requireNonNull(scheduler);
  }

  /** Zeroed memory, which the view owns. */
  public AbstractBuffer allocate(DataType type, long count) {
    scheduler().releaseClosed();
    scheduler().device.deferredCleanup.catchUp();
    return GpuBuffer.allocating(
        scheduler().device, type, count, scheduler().connections.ipcRegistry() != null);
  }

  /** Throws unless the stream is an open one of this rank's GPU. */
  public void checkStream(CudaStream stream) {
    GpuDevice device = scheduler().device;
    if (!(stream instanceof GpuStream ours) || !ours.device().equals(device)) {
      throw new IllegalArgumentException(
          "stream is %s; expected one from newStream or wrapStream of %s"
              .formatted(stream, device));
    }
    if (ours.isClosed()) {
      throw new IllegalArgumentException(stream + " is closed; expected an open stream");
    }
  }

  /** Throws unless this rank's next calls can go on the stream. It comes before each enqueuing. */
  public void checkReady(CudaStream stream, boolean hasCollectives) {
    checkStream(stream);
    GpuStream ours = (GpuStream) stream;
    isCapturing = ours.isCapturing();
    if (hasCollectives && !isCapturing) {
      CollectiveQueue queue = scheduler().collectives;
      String reason =
          scheduler().gpuGroup.streamConflicts.clash(queue.place, ours, queue.lane.enqueued() + 1);
      if (reason != null) {
        throw new IllegalArgumentException(reason);
      }
    }
  }

  /** Throws unless the user's argument {@code name} is on this rank's GPU, where peers reach it. */
  public void checkBuffer(AbstractBuffer buffer, String name) {
    GpuDevice device = scheduler().device;
    if (!(buffer instanceof GpuBuffer ours && ours.device().equals(device))) {
      Object place = buffer instanceof GpuBuffer other ? other.device() : "the host";
      throw new IllegalArgumentException(
          "%s (%s) is on %s; expected memory of %s".formatted(name, buffer, place, device));
    }
    List<GpuDevice> readers = scheduler().connections.gpus();
    GpuDevice barred = readers.size() > 1 ? ours.firstWithoutAccess(readers) : null;
    if (barred != null) {
      throw new IllegalArgumentException(
          ("%s (%s) is memory that %s cannot read and write; expected memory from allocate or"
                  + " cudaMalloc, or access granted by cudaMemPoolSetAccess or cuMemSetAccess")
              .formatted(name, buffer, barred));
    }
  }

  /**
   * Starts calls after the earlier ones of their lanes, on a checked stream or on the rank's own,
   * and empties the group. If this throws the rank has failed: its peers cannot do without them.
   */
  public void enqueue(GpuCallGroup group, @Nullable CudaStream stream) {
    try {
      if (!(stream instanceof GpuStream ours)) {
        noteOffStream(group.collectives);
        noteOffStream(group.transfers);
        scheduler().enqueue(group, null);
      } else if (isCapturing) {
        scheduler().capture(group, ours.peekHandle());
        ours.noteCapture(scheduler());
      } else {
        claim(ours, group.collectives);
        scheduler().enqueueOn(ours, group);
      }
    } catch (JcclException e) {
      throw scheduler().health.fail(e);
    } catch (IllegalStateException closedMeanwhile) {
      throw scheduler().health.fail(Errors.usage(String.valueOf(closedMeanwhile.getMessage())));
    } finally {
      group.clear();
    }
  }

  private void noteOffStream(List<Call> calls) {
    for (int i = 0; i < calls.size(); i++) {
      OrderedCallQueue lane = scheduler().laneOf(calls.get(i));
      lane.lastOffStream = lane.ticketOf(calls.get(i));
    }
  }

  private void claim(GpuStream stream, List<Call> collectives) {
    if (collectives.isEmpty()) {
      return;
    }
    CollectiveQueue queue = scheduler().collectives;
    StreamConflictDetector streamConflicts = scheduler().gpuGroup.streamConflicts;
    streamConflicts.claim(queue.place, stream, queue.lane.ticketOf(collectives.getLast()));
    String reason =
        streamConflicts.clash(queue.place, stream, queue.lane.ticketOf(collectives.getFirst()));
    if (reason != null) {
      throw Errors.usage(reason);
    }
  }

  /** The number of a collective up to which all that went to the GPU have succeeded. */
  public long succeeded() {
    OrderedCallQueue lane = scheduler().collectives.lane;
    long finished = lane.status.finished();
    long ticket = lane.hasSucceeded(finished) ? finished : lane.status.failed() - 1;
    return ticket - 1; // a call's ticket is one more than its number
  }

  /** Whether a call is queued, is running or has failed. Any thread may ask. */
  public boolean hasUnfinishedWork() {
    return scheduler != null && scheduler().hasUnfinishedCalls();
  }

  /** After a failure: whether a call has not succeeded, or what it sent has not left. */
  public boolean hasLostWork() {
    return scheduler != null && (hasUnfinishedWork() || !awaitSent());
  }

  /** Gives what finished calls have sent a moment to leave the machine. Returns whether it has. */
  public boolean awaitSent() {
    return scheduler().connections.hasSentAll();
  }

  /**
   * For a process whose JVM is about to stop. Storing {@link #ABORT} at each of the returned
   * addresses aborts the rank's kernels.
   */
  public long[] prepareForExit() {
    return scheduler().isClosed() ? new long[0] : scheduler().prepareForExit();
  }

  /** Follows an enqueued call to its end; one of each lane at a time. */
  public Operation completion(Call call) {
    return scheduler().laneOf(call).completion;
  }

  /**
   * After a failure: returns when no kernel uses the buffers of a blocking or submitted call any
   * more. For a call on a stream, the stream says when.
   */
  public void halt() {
    scheduler().queues.forEach(lane -> lane.await(lane.lastOffStream));
  }

  /** Waits for this rank's calls to finish or fail, then frees what it has. */
  @Override
  public void close() {
    if (scheduler != null && !scheduler.isClosed()) {
      scheduler.close();
      scheduler.gpuGroup.leave();
    }
  }
}
