package io.jccl.cli.perf;

import static io.jccl.cli.perf.SimulationOptions.describeRate;

import io.jccl.call.CallKind;
import io.jccl.cli.simulator.Simulator;
import io.jccl.plan.ClusterShape;
import io.jccl.plan.NetworkModel;
import io.jccl.plan.Plan;
import io.jccl.plan.Planner;
import io.jccl.plan.Tuning;
import io.jccl.schedule.Algorithm;
import io.jccl.settings.Settings;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** A simulated cluster whose ranks use host memory. */
final class SimulatedHosts implements SimulatedCluster {
  private final CallKind kind;
  private final Tuning tuning;
  private final NetworkModel network;
  private final Planner planner;
  private final Map<Algorithm, Simulator> simulators = new EnumMap<>(Algorithm.class);

  SimulatedHosts(CallKind kind, Tuning tuning, Settings settings) {
    this.kind = kind;
    this.tuning = tuning;
    network = tuning.network();
    planner = new Planner(settings, tuning.cluster(), Optional.of(tuning));
  }

  @Override
  public ClusterShape shape() {
    return tuning.cluster();
  }

  @Override
  public Planner planner() {
    return planner;
  }

  @Override
  public boolean usesWinners() {
    return !tuning.winners().isEmpty();
  }

  @Override
  public double seconds(Plan plan, long bytes) {
    return simulators
        .computeIfAbsent(plan.algorithm(), algorithm -> new Simulator(algorithm, kind, shape()))
        .seconds(network, plan, bytes);
  }

  @Override
  public List<String> assumptions() {
    List<String> lines = new ArrayList<>();
    lines.add(
        "Links of %.4g Gbit/s and %.4g us latency, plus %.3g us per message at each end"
            .formatted(
                network.bandwidth() / NetworkModel.GBIT,
                network.latency() * 1e6,
                network.perMessage() * 1e6));
    lines.add(
        "One thread reduces or copies %s (--reduction)"
            .formatted(describeRate(network.reductionRate())));
    if (shape().maxRanksPerMachine() > 1 && !ClusterShape.runsAmongAllRanks(kind)) {
      lines.add(
          "Inside a machine, ranks all-reduce %s, which limits all algorithms alike (--inside)"
              .formatted(describeRate(network.intraMachineRate())));
    }
    return lines;
  }

  @Override
  public Map<String, Object> parameters() {
    Map<String, Object> parameters = new LinkedHashMap<>();
    parameters.put("bandwidth_gbit", network.bandwidth() / NetworkModel.GBIT);
    parameters.put("latency_us", network.latency() * 1e6);
    parameters.put("reduction_gbit", network.reductionRate() / NetworkModel.GBIT);
    parameters.put("inside_gbit", network.intraMachineRate() / NetworkModel.GBIT);
    return parameters;
  }

  @Override
  public Map<String, Object> details(Plan plan, long bytes) {
    return Map.of();
  }
}
