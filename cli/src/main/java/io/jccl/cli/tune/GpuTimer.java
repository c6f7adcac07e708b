package io.jccl.cli.tune;

import static java.util.Objects.requireNonNull;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.Communicator;
import io.jccl.CudaDevice;
import io.jccl.CudaStream;
import io.jccl.DataType;
import io.jccl.call.CallKind;
import io.jccl.communicator.CommunicatorImpl;
import io.jccl.schedule.Algorithm;

/**
 * Times calls on GPU memory, which it enqueues on a stream. All algorithms share one communicator,
 * since each further one would take hundreds of megabytes of the GPU's memory.
 */
final class GpuTimer extends AlgorithmTimer {
  private static final long MAX_BYTES = 256 << 20;

  private final Communicator comm;
  private final CudaStream stream;

  GpuTimer(TuneJob job, CudaDevice gpu) {
    this(job, gpu, Communicator.fromEnvironment(TuneJob.config().device(gpu).build()));
  }

  private GpuTimer(TuneJob job, CudaDevice gpu, Communicator comm) {
    super(job, requireNonNull(((CommunicatorImpl) comm).gpu()).planner(), "GPU memory", MAX_BYTES);
    this.comm = comm;
    stream = gpu.newStream();
  }

  @Override
  Collectives callsWith(Algorithm algorithm, CallKind kind, long bytes) {
    planner.force(algorithm);
    planner.plan(kind, bytes); // The timed calls then find their plan in the cache.
    return comm.on(stream);
  }

  @Override
  Buffer allocate(long count) {
    return comm.allocate(DataType.FLOAT32, count);
  }

  @Override
  void awaitCalls() {
    stream.synchronize();
  }

  @Override
  public void close() {
    try (comm;
        stream) {
      freeBuffers();
    }
  }
}
