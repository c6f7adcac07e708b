package io.jccl.bench;

import com.sun.management.OperatingSystemMXBean;
import com.sun.management.ThreadMXBean;
import io.jccl.Communicator;
import io.jccl.DataType;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Scanner;
import java.util.Set;

/**
 * One rank of a job that measures host collectives. It stays alive between the rounds of a
 * comparison, blocked on its standard input, where every rank gets the same requests:
 *
 * <pre>
 * mix                                                       use every type, op and kind of buffer
 * time COLLECTIVE MEMORY TYPE OP BATCH_MILLIS BYTES...      microseconds a call
 * garbage COLLECTIVE MEMORY TYPE OP BATCH_MILLIS BYTES...   bytes allocated a call
 * late SECONDS                                              percent of a core used while waiting
 * </pre>
 */
final class HostTimer {
  /** HotSpot's last tier begins at 15,000 calls. Large calls loop inside, and need fewer. */
  private static final long FIRST_USE_CALLS = 30_000;

  private static final long FIRST_USE_BYTES = 1 << 30;
  private static final int FIRST_USE_STAGES = 10;

  private static final int MOST_WARM_UP_PASSES = 20;

  private final Communicator comm;
  private final Set<List<Object>> usedPaths = new HashSet<>();

  private HostTimer(Communicator comm) {
    this.comm = comm;
  }

  static void main() throws IOException, InterruptedException {
    try (Communicator comm = Communicator.fromEnvironment()) {
      HostTimer timer = new HostTimer(comm);
      for (String line = IO.readln(); line != null; line = IO.readln()) {
        timer.answer(new Scanner(line.toUpperCase(Locale.ROOT)));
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
      case "TIME" -> eachSize(request, this::microseconds);
      case "GARBAGE" -> eachSize(request, this::garbage);
      case "LATE" -> late(Duration.ofSeconds(request.nextLong()));
      default ->
          throw new IllegalArgumentException(verb + " is not one of mix, time, garbage and late");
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
        if (usedPaths.add(List.of(workload.collective(), workload.memory(), bytes))) {
          makeHot(trial, Math.min(FIRST_USE_CALLS, FIRST_USE_BYTES / bytes));
        }
        long calls = warmCallsIn(batchSeconds, trial);
        trial.spoilResult();
        double value = measure.of(trial, calls);
        trial.check();
        Report.line(bytes, value);
      }
    }
  }

  /** In stages, since HotSpot raises its thresholds while its compilers have a queue. */
  private static void makeHot(Trial trial, long calls) throws IOException {
    for (int stage = 0; stage < FIRST_USE_STAGES; stage++) {
      trial.run(calls / FIRST_USE_STAGES);
      Jit.awaitIdle();
    }
  }

  /** Calibrates again and again, until doing so makes no rank compile anything. */
  private long warmCallsIn(double seconds, Trial trial) throws IOException {
    for (int pass = 1; ; pass++) {
      long before = Jit.millisSpent();
      long calls = callsIn(seconds, trial);
      Jit.awaitIdle();
      boolean compiled = Report.worst(comm, (double) (Jit.millisSpent() - before)) > 0;
      if (!compiled || pass == MOST_WARM_UP_PASSES) {
        return calls;
      }
    }
  }

  private long callsIn(double seconds, Trial trial) {
    for (long calls = 1; ; calls *= 4) {
      double each = secondsEach(trial, calls);
      if (each * calls >= seconds / 4) {
        return Math.max(1, Math.round(seconds / each));
      }
    }
  }

  private double secondsEach(Trial trial, long calls) {
    comm.barrier();
    long start = System.nanoTime();
    trial.run(calls);
    return Report.worst(comm, (System.nanoTime() - start) / 1e9 / calls);
  }

  private double microseconds(Trial trial, long calls) {
    double[] batches = new double[Report.BATCHES];
    for (int i = 0; i < batches.length; i++) {
      batches[i] = secondsEach(trial, calls);
    }
    return Report.median(batches) * 1e6;
  }

  private double garbage(Trial trial, long calls) {
    ThreadMXBean threads = ManagementFactory.getPlatformMXBean(ThreadMXBean.class);
    double[] batches = new double[Report.BATCHES];
    for (int i = 0; i < batches.length; i++) {
      long before = threads.getCurrentThreadAllocatedBytes();
      trial.run(calls);
      long bytes = threads.getCurrentThreadAllocatedBytes() - before;
      batches[i] = Report.worst(comm, (double) bytes / calls);
    }
    return Report.median(batches);
  }

  /** Rank 0, which reports, waits for the others; all its threads count. */
  private void late(Duration delay) throws IOException, InterruptedException {
    OperatingSystemMXBean os = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
    try (Trial trial =
        new Trial(comm, Workload.float32Sum(Collective.ALL_REDUCE, Memory.PLAIN), 8)) {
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
