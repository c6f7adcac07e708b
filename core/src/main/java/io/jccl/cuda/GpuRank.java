package io.jccl.cuda;

import static io.jccl.cuda.KernelSource.MAX_RANKS;

import io.jccl.CudaDevice;
import io.jccl.CudaStream;
import io.jccl.DataType;
import io.jccl.JcclException;
import io.jccl.call.Call;
import io.jccl.call.Operation;
import io.jccl.control.Health;
import io.jccl.memory.View;
import io.jccl.os.Errors;
import io.jccl.settings.Settings;
import java.util.List;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * The GPU side of one rank, whose peers are threads of this process. No method waits for a peer.
 */
public final class GpuRank implements AutoCloseable {
  private final Team team;
  private final Lane lane;
  private final Completion completion;

  /** The ticket of the last call that is on no stream of the user's. */
  private volatile long lastOffStream;

  private GpuRank(Team team, int rank) {
    this.team = team;
    this.lane = team.lane(rank);
    this.completion = new Completion(team, lane);
  }

  /**
   * Sets up all ranks of one communicator. The lists are by rank. Frees everything if it throws.
   */
  public static List<GpuRank> connect(
      List<CudaDevice> devices, List<Health> health, List<Settings> settings) {
    if (devices.size() > MAX_RANKS) {
      throw new IllegalArgumentException(
          devices.size() + " ranks have a GPU; expected at most " + MAX_RANKS);
    }
    Team team = new Team(devices.stream().map(GpuRank::ours).toList(), health, settings);
    return IntStream.range(0, devices.size()).mapToObj(rank -> new GpuRank(team, rank)).toList();
  }

  private static GpuDevice ours(CudaDevice device) {
    if (device instanceof GpuDevice gpu) {
      return gpu;
    }
    throw new IllegalArgumentException("device is " + device + "; expected CudaDevice.of(ordinal)");
  }

  /** Zeroed memory, which the view owns. */
  public View allocate(DataType type, long count) {
    lane.holds.releaseClosed(lane.status.finished());
    return GpuBuffer.allocating(lane.device, type, count);
  }

  /** Throws unless this rank's next call can go on the stream. */
  public void checkStream(CudaStream stream) {
    if (!(stream instanceof GpuStream ours) || !ours.device().equals(lane.device)) {
      throw new IllegalArgumentException(
          "stream is %s; expected one from newStream or wrapStream of %s"
              .formatted(stream, lane.device));
    }
    if (ours.isClosed()) {
      throw new IllegalArgumentException(stream + " is closed; expected an open stream");
    }
    if (ours.isCapturing()) {
      throw new IllegalArgumentException(
          stream + " is capturing a CUDA graph; expected a stream that runs its work");
    }
    String reason = team.claims().clash(lane.rank, ours, lane.enqueued() + 1);
    if (reason != null) {
      throw new IllegalArgumentException(reason);
    }
  }

  /** Throws unless the user's argument {@code name} is on this rank's GPU, where peers reach it. */
  public void checkBuffer(View buffer, String name) {
    if (!(buffer instanceof GpuBuffer ours && ours.device().equals(lane.device))) {
      Object place = buffer instanceof GpuBuffer other ? other.device() : "the host";
      throw new IllegalArgumentException(
          "%s (%s) is on %s; expected memory of %s".formatted(name, buffer, place, lane.device));
    }
    GpuDevice barred = team.spansGpus() ? ours.firstWithoutAccess(team.gpus()) : null;
    if (barred != null) {
      throw new IllegalArgumentException(
          ("%s (%s) is memory that %s cannot read and write; expected memory from allocate or"
                  + " cudaMalloc, or access granted by cudaMemPoolSetAccess or cuMemSetAccess")
              .formatted(name, buffer, barred));
    }
  }

  /**
   * Starts an all-reduce after this rank's earlier calls, on a checked stream or on the rank's own.
   * If this throws the rank has failed, since its peers cannot do without the call.
   */
  public void enqueue(Call call, @Nullable CudaStream stream) {
    try {
      if (stream instanceof GpuStream ours) {
        claim(ours, lane.ticketOf(call));
        ours.enqueue(lane, call);
      } else {
        lastOffStream = lane.ticketOf(call);
        lane.enqueue(call, null);
      }
    } catch (JcclException e) {
      throw lane.health.fail(e);
    } catch (IllegalStateException closedMeanwhile) {
      throw lane.health.fail(Errors.usage(String.valueOf(closedMeanwhile.getMessage())));
    }
  }

  private void claim(GpuStream stream, long ticket) {
    team.claims().claim(lane.rank, stream, ticket);
    String reason = team.claims().clash(lane.rank, stream, ticket);
    if (reason != null) {
      throw Errors.usage(reason);
    }
  }

  /** The number of a collective up to which all that went to the GPU have succeeded. */
  public long succeeded() {
    long finished = lane.status.finished();
    long ticket = lane.hasSucceeded(finished) ? finished : lane.status.failed() - 1;
    return ticket - 1; // a call's ticket is one more than its number
  }

  /** Follows one enqueued call at a time to its end. */
  public Operation completion() {
    return completion;
  }

  /**
   * After a failure: returns when no kernel uses the buffers of a blocking or submitted call any
   * more. For a call on a stream, the stream says when.
   */
  public void halt() {
    lane.await(lastOffStream);
  }

  /** Waits for this rank's calls to finish or fail, then frees what it has. */
  @Override
  public void close() {
    if (!lane.isClosed()) {
      lane.close();
      team.leave();
    }
  }
}
