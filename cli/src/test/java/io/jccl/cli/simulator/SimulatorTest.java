package io.jccl.cli.simulator;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.jccl.call.CallKind;
import io.jccl.plan.ClusterShape;
import io.jccl.plan.CostModel;
import io.jccl.plan.NetworkModel;
import io.jccl.plan.Plan;
import io.jccl.plan.Planner;
import io.jccl.schedule.Algorithm;
import io.jccl.settings.Settings;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * Checks the simulator against textbook costs, and the planner's formulas against the simulator.
 */
@Timeout(120)
class SimulatorTest {
  static Stream<Arguments> served() {
    return Arrays.stream(Algorithm.values())
        .flatMap(
            a -> Arrays.stream(CallKind.values()).filter(a::supports).map(k -> Arguments.of(a, k)));
  }

  private static final double UNLIMITED = Double.POSITIVE_INFINITY;

  /** In this model, a time equals the number of hops. */
  private static final NetworkModel ONLY_LATENCY = new NetworkModel(1, 0, UNLIMITED, 0, UNLIMITED);

  /** In this model, a time equals the number of bytes. */
  private static final NetworkModel ONLY_BANDWIDTH = new NetworkModel(0, 0, 1, 0, UNLIMITED);

  private static final long LARGE = 1 << 28;

  @ParameterizedTest
  @CsvSource({
    "RING, ALL_REDUCE, 16384, 32766",
    "RING, BROADCAST, 9, 8",
    "TREE, ALL_REDUCE, 1024, 20",
    "DOUBLING, ALL_REDUCE, 8, 3",
    "DOUBLING, ALL_REDUCE, 7, 4",
    "DOUBLING, BROADCAST, 9, 4",
    "DOUBLING, ALL_TO_ALL, 100, 7",
    "HALVING, ALL_REDUCE, 100, 14",
    "STAR, GATHER, 50, 2",
    "PAIRWISE, ALL_TO_ALL, 16384, 1"
  })
  void smallCallsCostTheirHopCount(Algorithm algorithm, CallKind kind, int size, int hops) {
    assertThat(seconds(algorithm, kind, ClusterShape.uniform(size, 1), ONLY_LATENCY, 8))
        .isEqualTo(hops);
  }

  @ParameterizedTest
  @CsvSource({
    "RING, ALL_REDUCE, 4, 1, 1.5",
    "RING, REDUCE, 4, 1, 1",
    "TREE, ALL_REDUCE, 8, 1, 2",
    "TREE, BROADCAST, 8, 1, 1",
    "DOUBLING, ALL_REDUCE, 8, 1, 3",
    "PAT, ALL_GATHER, 5, 1, 0.8",
    "STAR, ALL_REDUCE, 4, 1, 3",
    "RING, ALL_REDUCE, 2, 8, 1",
    "STAR, SCATTER, 2, 4, 0.5",
    "PAIRWISE, ALL_TO_ALL, 2, 4, 2"
  })
  void largeCallsCostTheirBytes(
      Algorithm algorithm, CallKind kind, int machines, int ranksPerMachine, double copies) {
    assertThat(
            seconds(
                algorithm,
                kind,
                ClusterShape.uniform(machines, ranksPerMachine),
                ONLY_BANDWIDTH,
                LARGE))
        .isCloseTo(copies * LARGE, withinPercentage(algorithm == Algorithm.TREE ? 12 : 4));
  }

  @ParameterizedTest
  @CsvSource({"1, 32", "2, 16", "8, 8"})
  void aMachinesLeadersRunTheirBatchesConcurrently(int ranksPerMachine, int batches) {
    Simulator ring =
        new Simulator(
            Algorithm.RING, CallKind.ALL_REDUCE, ClusterShape.uniform(4, ranksPerMachine));
    Plan plan = new Plan(Algorithm.RING, 2, LARGE / 64);
    assertThat(ring.seconds(ONLY_LATENCY, plan, LARGE)).isEqualTo(6.0 * batches);
  }

  @ParameterizedTest
  @CsvSource({"ALL_REDUCE, 1, 0", "ALL_REDUCE, 2, 1", "ALL_REDUCE, 8, 1", "BROADCAST, 8, 0.5"})
  void onAnUnlimitedNetworkOnlyLocalWorkCounts(CallKind kind, int ranksPerMachine, double share) {
    NetworkModel onlyLocal = new NetworkModel(0, 0, UNLIMITED, 0, UNLIMITED, 1);
    assertThat(
            seconds(
                Algorithm.RING, kind, ClusterShape.uniform(4, ranksPerMachine), onlyLocal, LARGE))
        .isEqualTo(share * LARGE);
  }

  @Test
  void aBurstHidesLatencyButDoesNotRaiseTheRate() {
    NetworkModel shaped = new NetworkModel(100, 0, 1, 5000, UNLIMITED);
    ClusterShape pair = ClusterShape.uniform(2, 1);
    assertThat(seconds(Algorithm.DOUBLING, CallKind.ALL_REDUCE, pair, shaped, 64)).isEqualTo(100);
    assertThat(seconds(Algorithm.DOUBLING, CallKind.ALL_REDUCE, pair, shaped, 4096))
        .isEqualTo(4096);
  }

  @ParameterizedTest
  @MethodSource("served")
  void simulatingOneRankMatchesSimulatingAll(Algorithm algorithm, CallKind kind) {
    for (int size : List.of(2, 7, 16)) {
      ClusterShape cluster = ClusterShape.uniform(size, 1);
      for (long bytes : sizes(kind)) {
        Plan plan = planner(size).planWith(algorithm, kind, bytes);
        assertThat(
                new Simulator(algorithm, kind, cluster).seconds(NetworkModel.DEFAULT, plan, bytes))
            .isCloseTo(
                new Simulator(algorithm, kind, cluster, false)
                    .seconds(NetworkModel.DEFAULT, plan, bytes),
                withinPercentage(0.001));
      }
    }
  }

  @ParameterizedTest
  @MethodSource("served")
  void theFormulasFollowTheSchedules(Algorithm algorithm, CallKind kind) {
    NetworkModel far = new NetworkModel(1e-3, 5e-6, NetworkModel.GBIT, 0, 8e9);
    for (int size : List.of(2, 4, 8, 13, 64, 100)) {
      ClusterShape cluster =
          ClusterShape.uniform(size, kind == CallKind.ALL_TO_ALL ? 1 + size % 3 : 1);
      Simulator simulator = new Simulator(algorithm, kind, cluster);
      for (NetworkModel network : List.of(NetworkModel.DEFAULT, far)) {
        for (long bytes : sizes(kind)) {
          Plan plan = planner(size).planWith(algorithm, kind, bytes);
          assertThat(plan.seconds(bytes, 1, new CostModel(network, algorithm, kind, cluster)))
              .as("%d ranks, %d bytes, %s", size, bytes, network)
              .isCloseTo(simulator.seconds(network, plan, bytes), withinPercentage(30));
        }
      }
    }
  }

  private static List<Long> sizes(CallKind kind) {
    return kind == CallKind.BARRIER ? List.of(0L) : List.of(8L, 32L << 10, 1L << 20, 129L << 20);
  }

  private static double seconds(
      Algorithm algorithm, CallKind kind, ClusterShape cluster, NetworkModel network, long bytes) {
    Plan plan = planner(cluster.scheduleSize(kind)).planWith(algorithm, kind, bytes);
    return new Simulator(algorithm, kind, cluster).seconds(network, plan, bytes);
  }

  private static Planner planner(int size) {
    return new Planner(Settings.unchecked(Map.of(), Map.of()), ClusterShape.uniform(size, 1));
  }
}
