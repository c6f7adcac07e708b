package io.jccl.cli.perf;

import io.jccl.plan.ClusterShape;
import io.jccl.plan.Plan;
import io.jccl.plan.Planner;
import java.util.List;
import java.util.Map;

/**
 * A cluster on which one collective is predicted. A call's bytes are those of its larger buffer.
 */
interface SimulatedCluster {
  ClusterShape shape();

  /** Returns the planner that a job on this cluster would have. */
  Planner planner();

  /** Whether a tuning file's measured winners apply to this cluster. */
  boolean usesWinners();

  double seconds(Plan plan, long bytes);

  /** Returns the model's parameters, as sentences. */
  List<String> assumptions();

  /** Returns the model's parameters, by their names in JSON. */
  Map<String, Object> parameters();

  /** Returns what else is known of a call, by the names in JSON. */
  Map<String, Object> details(Plan plan, long bytes);
}
