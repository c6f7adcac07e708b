package io.jccl.bench;

import com.sun.management.OperatingSystemMXBean;
import io.jccl.Communicator;
import io.jccl.DataType;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.Scanner;
import java.util.stream.Stream;

/**
 * One rank of a job that measures host collectives. It stays alive between the rounds of a
 * comparison, blocked on its standard input, where every rank gets the same requests:
 *
 * <pre>
 * mix                                                       use every type, op and kind of buffer
 * time COLLECTIVE MEMORY TYPE OP BATCH_MILLIS BYTES...      microseconds a call
 * garbage COLLECTIVE MEMORY TYPE OP BATCH_MILLIS BYTES...   bytes allocated a call
 * once BYTES                                                one checked all-reduce
 * late SECONDS                                              percent of a core used while waiting
 * with NAME=VALUE...                                        go on with these settings; tabs divide
 * </pre>
 */
final class HostTimer {
  private final Communicator comm;
  private final WarmUp warmUp;

  private HostTimer(Communicator comm, WarmUp warmUp) {
    this.comm = comm;
    this.warmUp = warmUp;
  }

  static void main() throws IOException, InterruptedException {
    try (Variants variants = new Variants(Communicator.fromEnvironment())) {
      WarmUp warmUp = new WarmUp();
      Communicator comm = variants.with(List.of());
      for (String line = IO.readln(); line != null; line = IO.readln()) {
        if (line.startsWith("with")) {
          comm = variants.with(Stream.of(line.split("\t")).skip(1).toList());
        } else {
          new HostTimer(comm, warmUp).answer(new Scanner(line.toUpperCase(Locale.ROOT)));
        }
        comm.barrier(); // Every rank's check has passed.
        Jit.awaitIdle(); // The peer that is timed next gets quiet cores.
        comm.barrier();
        Report.end();
      }
    }
  }

  private void answer(Scanner request) throws IOException, InterruptedException {
    String verb = request.next();
    switch (verb) {
      case "MIX" -> mix();
      case "TIME" -> eachSize(request, HostTimer::microseconds);
      case "GARBAGE" -> eachSize(request, this::garbage);
      case "ONCE" -> once(request.nextLong());
      case "LATE" -> late(Duration.ofSeconds(request.nextLong()));
      default -> throw new IllegalArgumentException(verb + " is not a request");
    }
  }

  /** Fills the JIT's profiles as a varied program would: on scalar code first, then on SIMD. */
  private void mix() throws IOException {
    for (int pass = 0; pass < 2; pass++) {
      for (Memory memory : Memory.values()) {
        for (DataType type : DataType.values()) {
          for (Reduction reduction : Reduction.values()) {
            use(new Workload(Collective.ALL_REDUCE, memory, type, reduction));
          }
          for (Collective collective : Collective.values()) {
            use(new Workload(collective, memory, type, Reduction.SUM));
          }
        }
      }
      Jit.awaitIdle();
    }
  }

  private void use(Workload workload) {
    for (long bytes : new long[] {16, 32 << 10}) {
      try (Trial trial = new Trial(comm, workload, bytes)) {
        trial.run(20);
      }
    }
  }

  private interface Measure {
    double of(Trial trial, long callsInBatch);
  }

  private void eachSize(Scanner request, Measure measure) throws IOException {
    Workload workload =
        new Workload(
            Collective.valueOf(request.next()),
            Memory.valueOf(request.next()),
            DataType.valueOf(request.next()),
            Reduction.valueOf(request.next()));
    double batchSeconds = request.nextInt() / 1e3;
    while (request.hasNext()) {
      long bytes = request.nextLong();
      try (Trial trial = new Trial(comm, workload, bytes)) {
        double value = measure.of(trial, warmUp.callsIn(batchSeconds, trial));
        trial.check();
        Report.line(bytes, value);
      }
    }
  }

  private void once(long bytes) {
    try (Trial trial = new Trial(comm, Workload.PLAIN_ALL_REDUCE, bytes)) {
      trial.check();
    }
  }

  private static double microseconds(Trial trial, long calls) {
    double[] batches = new double[Report.BATCHES];
    for (int i = 0; i < batches.length; i++) {
      batches[i] = trial.secondsEach(calls);
    }
    return Report.median(batches) * 1e6;
  }

  private double garbage(Trial trial, long calls) {
    return Report.worst(
        comm, (double) Garbage.mostOf(Report.BATCHES, () -> trial.run(calls)) / calls);
  }

  /** Rank 0, which reports, waits for the others; all its threads count. */
  private void late(Duration delay) throws IOException, InterruptedException {
    OperatingSystemMXBean os = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
    try (Trial trial = new Trial(comm, Workload.PLAIN_ALL_REDUCE, 8)) {
      trial.run(1);
      Jit.awaitIdle();
      comm.barrier();
      if (comm.rank() != 0) {
        Thread.sleep(delay);
      }
      long start = System.nanoTime();
      long cpu = os.getProcessCpuTime();
      trial.run(1);
      Report.line("percent", 100.0 * (os.getProcessCpuTime() - cpu) / (System.nanoTime() - start));
    }
  }
}
