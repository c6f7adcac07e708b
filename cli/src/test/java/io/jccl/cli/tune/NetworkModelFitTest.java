package io.jccl.cli.tune;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.jccl.call.CallKind;
import io.jccl.cli.simulator.Simulator;
import io.jccl.plan.ClusterShape;
import io.jccl.plan.NetworkModel;
import io.jccl.plan.Planner;
import io.jccl.schedule.Algorithm;
import io.jccl.settings.Settings;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class NetworkModelFitTest {
  @ParameterizedTest
  @CsvSource({"1000, 20, 1, 0", "10, 5, 1, 131072", "3, 2, 40, 0"})
  void recoversTheModelThatProducedTheTimes(
      double latency, double message, double gbit, double burst) {
    NetworkModel truth =
        new NetworkModel(latency / 1e6, message / 1e6, gbit * NetworkModel.GBIT, burst, 9e9);
    ClusterShape cluster = ClusterShape.uniform(8, 1);
    Planner planner = new Planner(Settings.unchecked(Map.of(), Map.of()), cluster);
    List<AlgorithmTimes> results = new ArrayList<>();
    for (long bytes = 8; bytes <= 16 << 20; bytes *= 4) {
      Map<Algorithm, Double> seconds = new EnumMap<>(Algorithm.class);
      for (Algorithm algorithm : planner.candidates(CallKind.ALL_REDUCE)) {
        Simulator simulator = new Simulator(algorithm, CallKind.ALL_REDUCE, cluster);
        seconds.put(
            algorithm,
            simulator.seconds(
                truth, planner.planWith(algorithm, CallKind.ALL_REDUCE, bytes), bytes));
      }
      results.add(new AlgorithmTimes(CallKind.ALL_REDUCE, bytes, seconds));
    }
    NetworkModel found =
        new NetworkModelFit(cluster, planner, results).network(truth.reductionRate());
    assertThat(found.latency()).isCloseTo(truth.latency(), withinPercentage(10));
    assertThat(found.perMessage()).isCloseTo(truth.perMessage(), withinPercentage(10));
    assertThat(found.bandwidth()).isCloseTo(truth.bandwidth(), withinPercentage(2));
    assertThat(found.burst()).isEqualTo(burst);

    results.get(8).seconds().replaceAll((_, seconds) -> 2 * seconds); // This size is an outlier.
    assertThat(
            new NetworkModelFit(cluster, planner, results)
                .network(truth.reductionRate())
                .bandwidth())
        .isCloseTo(truth.bandwidth(), withinPercentage(10));
  }
}
