package io.jccl.cuda;

import io.jccl.JcclException;
import io.jccl.os.RawMemory;
import io.jccl.program.GpuPlanner;
import io.jccl.program.Program;
import java.util.List;
import java.util.function.BooleanSupplier;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/**
 * How one rank's kernels reach its peers.
 *
 * @param endpoints by {@link FifoEndpoint#index}
 * @param isDirect whether all ranks are threads that reach each other's buffers
 * @param gpus those whose kernels use this rank's buffers through plain pointers
 * @param sleeps whether its streams wait for bells, and so leave the GPU to another process
 * @param proxy null if all ranks are on this machine
 */
record GpuConnections(
    int rank,
    GridSizer gridSizer,
    FifoLayout fifoLayout,
    GpuPlanner gpuPlanner,
    List<FifoEndpoint> endpoints,
    boolean isDirect,
    List<GpuDevice> gpus,
    boolean sleeps,
    @Nullable IpcRegistry ipcRegistry,
    @Nullable ProxyThread proxy) {

  /** Starts the threads that serve it. */
  void start(BooleanSupplier kernelsMayRun) {
    if (ipcRegistry != null) {
      ipcRegistry.start();
    }
    if (proxy != null) {
      proxy.start(kernelsMayRun);
    }
  }

  /** Returns when what was sent has left, and the threads have ended. */
  void stop() {
    if (ipcRegistry != null) {
      ipcRegistry.stop();
    }
    if (proxy != null) {
      proxy.stop();
    }
  }

  /** Whether all that this rank's kernels have sent has left the machine. */
  boolean hasSentAll() {
    return proxy == null || proxy.hasSentAll();
  }

  boolean isRemote(int peer) {
    return proxy != null && proxy.serves(peer);
  }

  boolean lendsTo(int peer) {
    return ipcRegistry != null && !isRemote(peer);
  }

  boolean lendsToAll() {
    return ipcRegistry != null && proxy == null;
  }

  /** Comes before a kernel uses an end. */
  void prepare(int end) {
    if (proxy != null) {
      proxy.open(end);
    }
  }

  void prepareFor(Program collective) {
    collective.steps().forEach(step -> step.ports().forEach(port -> prepare(port.end())));
  }

  /** Follows a launch. */
  void rouseProxy() {
    if (proxy != null) {
      proxy.rouse();
    }
  }

  /** Why nothing more can pass between this rank and a peer, if that is so. */
  @Nullable JcclException breakage(int peer) {
    return proxy == null ? null : proxy.breakage(peer);
  }

  /** The word for which a stream of a rank that sleeps can wait. */
  long bell(int end) {
    return new FifoControlBlock(endpoints.get(end).ownBells()).bell(end % 2 == 0);
  }

  /** All words for which this rank's streams may wait. */
  LongStream bells() {
    return IntStream.range(0, sleeps ? endpoints.size() : 0).mapToLong(this::bell);
  }

  /** Ends its streams' sleep early, which leaves the waiting to their next kernels. */
  void ringBells() {
    bells().forEach(bell -> RawMemory.setRelease(bell, 1));
  }
}
