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

/** One rank's way of making calls: on the CPU they block, on a GPU they go to a stream. */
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

  /** Takes the calls under test. */
  Collectives calls() {
    return calls;
  }

  /** Waits until those calls are done. */
  void finish() {
    if (stream != null) {
      stream.synchronize();
    }
  }

  /** Captures calls in a graph, in place of running them. Only on a GPU. */
  GraphExec capture(Runnable calls) {
    return new GraphExec(requireNonNull(stream), calls);
  }

  /** Throws if a graph's call has failed, which {@link #finish} cannot know. */
  void check() {
    comm.check();
  }

  void barrier() {
    comm.barrier();
  }

  /** Every rank's figures, on every rank. Not a reduction: those are on trial. */
  double[][] share(double... own) {
    double[] all = new double[Math.multiplyExact(own.length, comm.size())];
    comm.allGather(Buffer.of(own), Buffer.of(all));
    return IntStream.range(0, comm.size())
        .mapToObj(rank -> Arrays.copyOfRange(all, rank * own.length, (rank + 1) * own.length))
        .toArray(double[][]::new);
  }

  /** One figure from every rank. */
  double[] shareOne(double own) {
    return Arrays.stream(share(own)).mapToDouble(figures -> figures[0]).toArray();
  }

  /** Ranks must make the same calls, so they vote on whatever depends on a clock. */
  boolean onAnyRank(boolean here) {
    byte[] votes = new byte[comm.size()];
    comm.allGather(Buffer.of(new byte[] {(byte) (here ? 1 : 0)}), Buffer.of(votes));
    return !Arrays.equals(votes, new byte[votes.length]);
  }

  @Override
  public void close() {
    if (stream != null) {
      stream.close();
    }
  }
}
