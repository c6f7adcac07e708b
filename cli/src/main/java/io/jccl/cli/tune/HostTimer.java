package io.jccl.cli.tune;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.Communicator;
import io.jccl.DataType;
import io.jccl.call.CallKind;
import io.jccl.plan.Planner;
import io.jccl.schedule.Algorithm;
import java.lang.foreign.Arena;
import java.util.EnumMap;
import java.util.Map;

/** Times calls on host memory. Each algorithm has a communicator on which NCCL_ALGO forces it. */
final class HostTimer extends AlgorithmTimer {
  private static final long MAX_BYTES = 16 << 20;

  private final Map<Algorithm, Communicator> communicators = new EnumMap<>(Algorithm.class);

  HostTimer(TuneJob job, Planner planner) {
    super(job, planner, "host memory", MAX_BYTES);
  }

  @Override
  Collectives callsWith(Algorithm algorithm, CallKind kind, long bytes) {
    return algorithm == TuneJob.CONTROL_ALGORITHM
        ? job.control
        : communicators.computeIfAbsent(algorithm, TuneJob::join);
  }

  @Override
  Buffer allocate(long count) {
    return Buffer.of(Arena.ofAuto().allocate(count * Float.BYTES, 64), DataType.FLOAT32);
  }

  @Override
  void awaitCalls() {
    // Calls on host memory block.
  }

  @Override
  public void close() {
    communicators.values().forEach(Communicator::close);
  }
}
