package io.jccl.bench;

import java.io.IOException;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** The untimed calls before a trial's batches. All ranks make the same ones. */
final class WarmUp {
  /** HotSpot's last tier begins at 15,000 calls. Large calls loop inside, and need fewer. */
  private static final long FIRST_USE_CALLS = 30_000;

  private static final long FIRST_USE_BYTES = 1 << 30;
  private static final int FIRST_USE_STAGES = 10;
  private static final int MOST_PASSES = 20;

  /** On slow links those counts would take minutes. Stopping early can only cost jccl. */
  private static final double MOST_SECONDS = 2;

  /** A call this long is a batch by itself, and warm after its first few milliseconds. */
  private static final double LONG_CALL_SECONDS = 0.15;

  private final Set<List<Object>> usedPaths = new HashSet<>();
  private final Set<List<Object>> longCalls = new HashSet<>();

  /** Warms a trial up, and returns how many of its calls take that long. */
  long callsIn(double seconds, Trial trial) throws IOException {
    List<Object> call = List.of(trial.comm(), trial.workload(), trial.bytes());
    if (longCalls.contains(call)) {
      return 1;
    }
    if (usedPaths.add(
        List.of(trial.workload().collective(), trial.workload().memory(), trial.bytes()))) {
      makeHot(trial);
    }
    long start = System.nanoTime();
    for (int pass = 1; ; pass++) {
      long before = Jit.millisSpent();
      double each = calibrate(seconds, trial);
      Jit.awaitIdle();
      boolean compiled = Report.worst(trial.comm(), (double) (Jit.millisSpent() - before)) > 0;
      if (!compiled || pass == MOST_PASSES || isOverdue(trial, start)) {
        if (each > LONG_CALL_SECONDS) {
          longCalls.add(call);
        }
        return Math.max(1, Math.round(seconds / each));
      }
    }
  }

  /** In stages, since HotSpot raises its thresholds while its compilers have a queue. */
  private static void makeHot(Trial trial) throws IOException {
    long wanted = Math.min(FIRST_USE_CALLS, FIRST_USE_BYTES / trial.bytes());
    long inStage = wanted / FIRST_USE_STAGES;
    long done = 0;
    long calls = 1;
    double spent = 0;
    while (inStage > 0 && done < wanted && spent < MOST_SECONDS) {
      double each = trial.secondsEach(calls);
      Jit.awaitIdle();
      done += calls;
      spent += each * calls;
      calls = Math.clamp(Math.round(MOST_SECONDS / FIRST_USE_STAGES / each), 1, inStage);
    }
  }

  /** Seconds a call, from a run of at least a quarter of a batch. */
  private static double calibrate(double seconds, Trial trial) {
    for (long calls = 1; ; calls *= 4) {
      double each = trial.secondsEach(calls);
      if (each * calls >= seconds / 4) {
        return each;
      }
    }
  }

  private static boolean isOverdue(Trial trial, long start) {
    return Report.worst(trial.comm(), (System.nanoTime() - start) / 1e9) > MOST_SECONDS;
  }
}
