package io.jccl.cuda.connect;

import static java.util.Objects.requireNonNull;

import io.jccl.JcclException;
import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.cuda.abi.FifoEndpoint;
import io.jccl.cuda.plan.DirectPlanner;
import io.jccl.cuda.plan.GridSizer;
import io.jccl.os.Errors;
import io.jccl.os.RawMemory;
import io.jccl.peers.RankLayout;
import io.jccl.program.GpuPlanner;
import io.jccl.program.Program;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/** The connections through which one rank's kernels reach its peers. */
public final class GpuConnections {
  /** How long a message that a remote rank sent before it left may still be in flight. */
  public static final long IN_FLIGHT_NANOS = 250_000_000;

  public final int rank;
  public final GridSizer grid;
  public final GpuPlanner gpuPlanner;
  public final DirectPlanner directPlanner;
  public final BufferRegistry bufferRegistry;

  /** Whether all ranks are threads on one GPU, so that one kernel can do the work of all. */
  public final boolean canFuse;

  /**
   * Whether the rank waits with stream operations instead of spinning kernels, which leaves the GPU
   * to another process.
   */
  public final boolean isStreamWaitMode;

  final Workspace workspace;

  private final RankLayout layout;

  /** Null if all ranks are on this machine. */
  private final @Nullable RemoteEndpoints remote;

  /**
   * The endpoints to local peers, by {@link #localIndex}. Their addresses in GPU memory are those
   * of init, and are out of date once the rank has been suspended.
   */
  private final List<FifoEndpoint> localEndpoints;

  private final List<Integer> remoteCollectiveEndpoints = new ArrayList<>();

  GpuConnections(
      GpuInitContext context,
      GpuPlanner gpuPlanner,
      DirectPlanner directPlanner,
      Workspace workspace,
      BufferRegistry bufferRegistry,
      @Nullable RemoteEndpoints remote,
      boolean canFuse,
      boolean isStreamWaitMode) {
    this.gpuPlanner = gpuPlanner;
    this.directPlanner = directPlanner;
    this.workspace = workspace;
    this.bufferRegistry = bufferRegistry;
    this.remote = remote;
    this.canFuse = canFuse;
    this.isStreamWaitMode = isStreamWaitMode;
    rank = context.peers().rank();
    layout = context.peers().layout();
    grid = directPlanner.grid();
    localEndpoints = currentLocalEndpoints();
  }

  /** Returns the endpoints to local peers, with the addresses that the workspace has now. */
  List<FifoEndpoint> currentLocalEndpoints() {
    List<FifoEndpoint> all = new ArrayList<>();
    for (int peer : localPeers()) {
      long peerMappings = bufferRegistry.mappingsOf(layout.localRankOf(peer));
      long ownMappings = bufferRegistry.mappingsOf(layout.localRankOf(rank));
      for (int kind = FifoEndpoint.COLLECTIVES; kind <= FifoEndpoint.TRANSFERS; kind++) {
        all.add(workspace.endpoint(kind, peer, false, peerMappings));
        all.add(workspace.endpoint(kind, peer, true, ownMappings));
      }
    }
    return all;
  }

  /** Returns the ranks of this machine, including this one. */
  List<Integer> localPeers() {
    return layout.ranksOnMachineOf(rank);
  }

  /** Returns an endpoint's position among those to local peers, or -1 if it is not one. */
  int localIndex(int endpoint) {
    int peer = FifoEndpoint.peerOf(endpoint, layout.size());
    int fifoKind = FifoEndpoint.kindOf(endpoint, layout.size());
    return isRemote(peer)
        ? -1
        : 4 * layout.localRankOf(peer) + 2 * fifoKind + (FifoEndpoint.sends(endpoint) ? 1 : 0);
  }

  /** Returns the constants of a {@linkplain #prepare prepared} endpoint. */
  public FifoEndpoint endpoint(int index) {
    int local = localIndex(index);
    return local >= 0 ? localEndpoints.get(local) : requireNonNull(remote).constantsOf(index);
  }

  /** Returns the address in GPU memory of a prepared endpoint to another machine. */
  long remoteEndpointAddress(int index) {
    return requireNonNull(remote).addressOf(index);
  }

  /** Returns the GPU memory that the endpoints to other machines take. */
  long remoteGpuBytes() {
    return remote == null ? 0 : remote.gpuBytes();
  }

  /** Returns the prepared endpoints for collectives that lead to other machines, oldest first. */
  public List<Integer> remoteCollectiveEndpoints() {
    return remoteCollectiveEndpoints;
  }

  /** Whether a collective is direct. Otherwise it runs a program, or is an uneven all-to-all. */
  public boolean isDirect(Call call) {
    return workspace.areaLayout.channels() > 0
        && call.kind != CallKind.ALL_TO_ALL_UNEVEN
        && gpuPlanner.plan(call) == null;
  }

  /** Starts the background threads, if the rank has any. */
  public void start(KernelActivity activity) {
    bufferRegistry.start(activity);
    if (remote != null) {
      remote.proxy.start(activity::mayRun);
    }
  }

  /** Stops the threads. Returns when all sent messages have left and the threads have ended. */
  public void stop() {
    bufferRegistry.stop();
    if (remote != null) {
      remote.proxy.stop();
    }
  }

  public boolean spansMachines() {
    return remote != null;
  }

  /** Whether everything that this rank's kernels have sent has left the machine. */
  public boolean hasSentAll() {
    return remote == null || remote.proxy.hasSentAll();
  }

  public boolean isRemote(int peer) {
    return !layout.areLocalPeers(rank, peer);
  }

  /** Whether transfers to and from a peer may be zero-copy. The peer gets the same answer. */
  public boolean allowsZeroCopy(int peer) {
    return peer == rank || (!bufferRegistry.equals(BufferRegistry.NONE) && !isRemote(peer));
  }

  /**
   * Gives an endpoint its memory and its connection, if it leads to another machine and is new.
   * Call this before the endpoint is uploaded for a kernel.
   */
  public void prepare(int endpoint) {
    if (remote != null
        && localIndex(endpoint) < 0
        && remote.open(endpoint)
        && FifoEndpoint.kindOf(endpoint, layout.size()) == FifoEndpoint.COLLECTIVES) {
      remoteCollectiveEndpoints.add(endpoint);
    }
  }

  public void prepareFor(Program collective) {
    collective.steps().forEach(step -> step.fifos().forEach(fifo -> prepare(fifo.endpoint())));
  }

  /** Wakes the proxy thread. Call this after a launch. */
  public void wakeProxy() {
    if (remote != null) {
      remote.proxy.wake();
    }
  }

  /**
   * Returns a count that grows whenever the network moves bytes of this rank's collectives. A
   * message that is spread over several sockets counts only at its start and its end.
   */
  public long collectiveProgress() {
    return remote == null ? 0 : remote.proxy.collectiveProgress();
  }

  /** Returns the reason why a kernel cannot use its link from a peer, or null. */
  public @Nullable JcclException linkFailure(int peer) {
    if (workspace.isFreed()) {
      return Errors.usage(
          "rank " + rank + " replayed a graph while its communicator was suspended");
    }
    return remote == null ? null : remote.proxy.linkFailure(peer);
  }

  /**
   * Returns the address of the flag on which a stream waits for an endpoint in stream-wait mode.
   */
  public long waitFlag(int endpoint) {
    return endpoint(endpoint).waitFlag(FifoEndpoint.sends(endpoint));
  }

  /** Returns the addresses of all flags on which this rank's streams may wait. */
  public LongStream waitFlags() {
    if (!isStreamWaitMode) {
      return LongStream.empty();
    }
    return LongStream.concat(
        IntStream.range(0, localEndpoints.size())
            .mapToLong(i -> localEndpoints.get(i).waitFlag(FifoEndpoint.sends(i))),
        remote == null ? LongStream.empty() : remote.waitFlags());
  }

  /**
   * Ends all stream waits of this rank early. The next kernel on each stream then spins instead.
   */
  public void signalWaitFlags() {
    waitFlags().forEach(waitFlag -> RawMemory.setRelease(waitFlag, 1));
  }
}
