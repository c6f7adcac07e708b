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

  private final Set<List<Object>> usedPaths = new HashSet<>();

  /** Warms a trial up, and returns how many of its calls take that long. */
  long callsIn(double seconds, Trial trial) throws IOException {
    if (usedPaths.add(trial.path())) {
      makeHot(trial);
    }
    long start = System.nanoTime();
    for (int pass = 1; ; pass++) {
      long before = Jit.millisSpent();
      long calls = calibrate(seconds, trial);
      Jit.awaitIdle();
      boolean compiled = Report.worst(trial.comm(), (double) (Jit.millisSpent() - before)) > 0;
      if (!compiled || pass == MOST_PASSES || isOverdue(trial, start)) {
        return calls;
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

  private static long calibrate(double seconds, Trial trial) {
    for (long calls = 1; ; calls *= 4) {
      double each = trial.secondsEach(calls);
      if (each * calls >= seconds / 4) {
        return Math.max(1, Math.round(seconds / each));
      }
    }
  }

  private static boolean isOverdue(Trial trial, long start) {
    return Report.worst(trial.comm(), (System.nanoTime() - start) / 1e9) > MOST_SECONDS;
  }
}
