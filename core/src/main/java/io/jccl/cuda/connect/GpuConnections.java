package io.jccl.cuda.connect;

import io.jccl.JcclException;
import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.cuda.abi.FifoControlBlock;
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
  private final @Nullable ProxyThread proxy;

  /**
   * The FIFO endpoints, by {@link FifoEndpoint#index}. Their addresses in GPU memory are those of
   * init, and are out of date once the rank has been suspended.
   */
  private final List<FifoEndpoint> endpoints;

  GpuConnections(
      GpuInitContext context,
      GpuPlanner gpuPlanner,
      DirectPlanner directPlanner,
      Workspace workspace,
      BufferRegistry bufferRegistry,
      @Nullable ProxyThread proxy,
      boolean canFuse,
      boolean isStreamWaitMode) {
    this.gpuPlanner = gpuPlanner;
    this.directPlanner = directPlanner;
    this.workspace = workspace;
    this.bufferRegistry = bufferRegistry;
    this.proxy = proxy;
    this.canFuse = canFuse;
    this.isStreamWaitMode = isStreamWaitMode;
    rank = context.peers().rank();
    layout = context.peers().layout();
    grid = directPlanner.grid();
    endpoints = currentEndpoints();
  }

  /** Returns the endpoints with the addresses that the workspace has now. */
  List<FifoEndpoint> currentEndpoints() {
    List<FifoEndpoint> all = new ArrayList<>();
    for (int fifoKind = FifoEndpoint.COLLECTIVES; fifoKind <= FifoEndpoint.TRANSFERS; fifoKind++) {
      for (int peer = 0; peer < layout.size(); peer++) {
        if (proxy != null && proxy.serves(peer)) {
          all.addAll(proxy.endpoints(fifoKind, peer));
        } else {
          all.add(
              workspace.endpoint(
                  fifoKind, peer, false, bufferRegistry.mappingsOf(layout.localRankOf(peer))));
          all.add(
              workspace.endpoint(
                  fifoKind, peer, true, bufferRegistry.mappingsOf(layout.localRankOf(rank))));
        }
      }
    }
    return all;
  }

  public FifoEndpoint endpoint(int index) {
    return endpoints.get(index);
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
    if (proxy != null) {
      proxy.start(activity::mayRun);
    }
  }

  /** Stops the threads. Returns when all sent messages have left and the threads have ended. */
  public void stop() {
    bufferRegistry.stop();
    if (proxy != null) {
      proxy.stop();
    }
  }

  public boolean spansMachines() {
    return proxy != null;
  }

  /** Whether everything that this rank's kernels have sent has left the machine. */
  public boolean hasSentAll() {
    return proxy == null || proxy.hasSentAll();
  }

  public boolean isRemote(int peer) {
    return proxy != null && proxy.serves(peer);
  }

  /** Whether transfers to and from a peer may be zero-copy. The peer gets the same answer. */
  public boolean allowsZeroCopy(int peer) {
    return peer == rank || (!bufferRegistry.equals(BufferRegistry.NONE) && !isRemote(peer));
  }

  /** Has the proxy connect an endpoint, if needed. Call this before a kernel uses the endpoint. */
  public void prepare(int endpoint) {
    if (proxy != null) {
      proxy.open(endpoint);
    }
  }

  public void prepareFor(Program collective) {
    collective.steps().forEach(step -> step.fifos().forEach(fifo -> prepare(fifo.endpoint())));
  }

  /** Wakes the proxy thread. Call this after a launch. */
  public void wakeProxy() {
    if (proxy != null) {
      proxy.wake();
    }
  }

  /** Returns the reason why a kernel cannot use its link from a peer, or null. */
  public @Nullable JcclException linkFailure(int peer) {
    if (workspace.isFreed()) {
      return Errors.usage(
          "rank " + rank + " replayed a graph while its communicator was suspended");
    }
    return proxy == null ? null : proxy.linkFailure(peer);
  }

  /**
   * Returns the address of the flag on which a stream waits for an endpoint in stream-wait mode.
   */
  public long waitFlag(int endpoint) {
    return new FifoControlBlock(endpoints.get(endpoint).ownWaitFlags()).waitFlag(endpoint % 2 == 0);
  }

  /** Returns the addresses of all flags on which this rank's streams may wait. */
  public LongStream waitFlags() {
    return IntStream.range(0, isStreamWaitMode ? endpoints.size() : 0).mapToLong(this::waitFlag);
  }

  /**
   * Ends all stream waits of this rank early. The next kernel on each stream then spins instead.
   */
  public void signalWaitFlags() {
    waitFlags().forEach(waitFlag -> RawMemory.setRelease(waitFlag, 1));
  }
}
