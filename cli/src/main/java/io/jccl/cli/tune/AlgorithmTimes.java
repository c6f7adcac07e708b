package io.jccl.cli.tune;

import io.jccl.call.CallKind;
import io.jccl.plan.Tuning.Winner;
import io.jccl.schedule.Algorithm;
import java.util.Collections;
import java.util.Map;

/** Each algorithm's measured seconds per call, for one collective and size. */
record AlgorithmTimes(CallKind kind, long bytes, Map<Algorithm, Double> seconds) {
  double best() {
    return Collections.min(seconds.values());
  }

  Winner winner() {
    return new Winner(
        kind, bytes, Collections.min(seconds.entrySet(), Map.Entry.comparingByValue()).getKey());
  }
}
