package io.jccl.cli.perf;

import static java.util.Objects.requireNonNull;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.Communicator;
import io.jccl.CudaDevice;
import io.jccl.CudaStream;
import io.jccl.cuda.GraphExec;
import java.util.Arrays;
import java.util.Optional;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Issues one rank's calls. On the CPU they block, and on a GPU they are enqueued on a stream. */
final class CallLauncher implements AutoCloseable {
  private final Communicator comm;
  private final @Nullable CudaStream stream;
  private final Collectives calls;

  CallLauncher(Communicator comm, Optional<CudaDevice> gpu, boolean defaultStream) {
    this.comm = comm;
    this.stream =
        gpu.map(device -> defaultStream ? device.wrapStream(0) : device.newStream()).orElse(null);
    this.calls = stream == null ? comm : comm.on(stream);
  }

  int rank() {
    return comm.rank();
  }

  int ranks() {
    return comm.size();
  }

  boolean isOnGpu() {
    return stream != null;
  }

  /** Returns the object on which the benchmarked calls are made. */
  Collectives calls() {
    return calls;
  }

  /** Waits until the benchmarked calls have completed. */
  void synchronize() {
    if (stream != null) {
      stream.synchronize();
    }
  }

  /** Captures calls in a CUDA graph instead of running them. This needs a GPU. */
  GraphExec capture(Runnable calls) {
    return new GraphExec(requireNonNull(stream), calls);
  }

  /** Throws if a call in a graph has failed, which {@link #synchronize} cannot detect. */
  void check() {
    comm.check();
  }

  void barrier() {
    comm.barrier();
  }

  /**
   * Returns every rank's values on every rank. It avoids reductions, because those are under test.
   */
  double[][] allGather(double... local) {
    double[] all = new double[Math.multiplyExact(local.length, comm.size())];
    comm.allGather(Buffer.of(local), Buffer.of(all));
    return IntStream.range(0, comm.size())
        .mapToObj(rank -> Arrays.copyOfRange(all, rank * local.length, (rank + 1) * local.length))
        .toArray(double[][]::new);
  }

  /** Returns one value from each rank. */
  double[] allGatherOne(double local) {
    return Arrays.stream(allGather(local)).mapToDouble(values -> values[0]).toArray();
  }

  /**
   * Returns whether any rank passed true. All ranks must make the same calls, so they use this to
   * agree on decisions that depend on a clock.
   */
  boolean onAnyRank(boolean condition) {
    byte[] votes = new byte[comm.size()];
    comm.allGather(Buffer.of(new byte[] {(byte) (condition ? 1 : 0)}), Buffer.of(votes));
    return !Arrays.equals(votes, new byte[votes.length]);
  }

  @Override
  public void close() {
    if (stream != null) {
      stream.close();
    }
  }
}
