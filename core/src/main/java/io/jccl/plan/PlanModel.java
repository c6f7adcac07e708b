package io.jccl.plan;

import io.jccl.call.CallKind;
import io.jccl.schedule.Algorithm;

/**
 * What a {@link Planner} needs to know about the way in which host threads, or GPU kernels, run a
 * schedule. A call's bytes are those of its larger buffer.
 */
public interface PlanModel {
  /** Returns the best way to run a call with an algorithm. */
  Plan planWith(Algorithm algorithm, CallKind kind, long bytes);

  /** Predicts the time of a call. */
  double seconds(Plan plan, CallKind kind, long bytes);
}
