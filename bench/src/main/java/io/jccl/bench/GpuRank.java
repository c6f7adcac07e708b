package io.jccl.bench;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.Communicator;
import io.jccl.CudaDevice;
import io.jccl.CudaStream;
import io.jccl.ReduceOp;
import java.util.EnumMap;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** One rank of {@link GpuTimer}. All ranks make the same calls, and get the same times. */
final class GpuRank {
  /**
   * On a private stream one kernel can serve all ranks. An exposed one could hold the user's
   * kernels too, so there each rank launches its own, as with NCCL.
   */
  enum Stream {
    PRIVATE,
    EXPOSED
  }

  /** Calls of all ranks before a first measurement: HotSpot's last tier begins at 15,000. */
  private static final int FIRST_USE_CALLS = 20_000;

  private static final double FIRST_USE_SECONDS = 0.5;
  private static final List<Long> FIRST_USE_BYTES = List.of(1L << 10, 1L << 20);
  private static final double LONGEST_BATCH_SECONDS = 0.05;
  private static final int LONG_BATCHES = 3;

  private final Communicator comm;
  private final CudaDevice device;

  // These last as long as the workload, as a program's buffers and streams would.
  private final Map<Long, Trial> trials = new HashMap<>();
  private final Map<Stream, CudaStream> streams = new EnumMap<>(Stream.class);
  private final Set<Stream> warm = new HashSet<>();
  private final Set<List<Object>> checked = new HashSet<>();

  private Workload workload = Workload.PLAIN_ALL_REDUCE;
  private Stream kind = Stream.PRIVATE;

  GpuRank(Communicator comm, CudaDevice device) {
    this.comm = comm;
    this.device = device;
  }

  void turnTo(Workload next, Stream stream) {
    if (!next.equals(workload)) {
      trials.values().forEach(Trial::close);
      trials.clear();
      streams.values().forEach(CudaStream::close);
      streams.clear();
      warm.clear();
      checked.clear();
    }
    workload = next;
    kind = stream;
    if (kind == Stream.EXPOSED) {
      stream().handle(); // Asking for it is what exposes a stream.
    }
  }

  void warmUp() {
    if (!warm.add(kind)) {
      return;
    }
    for (long bytes : FIRST_USE_BYTES) {
      Trial trial = trial(bytes);
      int calls = callsInBatch(trial);
      double spent = 0;
      for (int done = 0;
          done < FIRST_USE_CALLS && spent < FIRST_USE_SECONDS;
          done += calls * comm.size()) {
        spent += calls * secondsEach(trial, calls);
      }
    }
  }

  double microseconds(long bytes) {
    Trial trial = trial(bytes);
    int calls = callsInBatch(trial);
    double[] batches = new double[calls == usualCalls(trial) ? Report.BATCHES : LONG_BATCHES];
    for (int i = 0; i < batches.length; i++) {
      batches[i] = secondsEach(trial, calls);
    }
    if (checked.add(List.of(kind, bytes))) {
      trial.check(() -> secondsEach(trial, 1));
    }
    comm.barrier();
    return Report.median(batches) * 1e6;
  }

  private Trial trial(long bytes) {
    return trials.computeIfAbsent(bytes, _ -> new Trial(comm, workload, bytes));
  }

  private CudaStream stream() {
    return streams.computeIfAbsent(kind, _ -> device.newStream());
  }

  private static int usualCalls(Trial trial) {
    return trial.bytes() > 8 << 20 ? 10 : 100;
  }

  private int callsInBatch(Trial trial) {
    secondsEach(trial, 1);
    return (int) Math.clamp(LONGEST_BATCH_SECONDS / secondsEach(trial, 1), 1, usualCalls(trial));
  }

  /** From the first rank's start to the last one's end. On Linux, processes share this clock. */
  private double secondsEach(Trial trial, int calls) {
    CudaStream stream = stream();
    Collectives enqueued = comm.on(stream);
    comm.barrier();
    long start = System.nanoTime();
    for (int i = 0; i < calls; i++) {
      trial.call(enqueued);
    }
    stream.synchronize();
    long[] ends = {-start, System.nanoTime()};
    comm.allReduce(Buffer.of(ends), Buffer.of(ends), ReduceOp.MAX);
    return (ends[0] + ends[1]) / 1e9 / calls;
  }
}
