package io.jccl.plan;

import static io.jccl.call.CallKind.ALL_GATHER;
import static io.jccl.call.CallKind.ALL_REDUCE;
import static io.jccl.call.CallKind.ALL_TO_ALL;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.call.CallKind;
import io.jccl.plan.Tuning.Winner;
import io.jccl.schedule.Algorithm;
import io.jccl.settings.Settings;
import io.jccl.trace.Log;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class PlannerTest {
  private static final long MB = 1 << 20;

  @Test
  void smallCallsGetFewHopsAndLargeOnesFewBytes() {
    assertThat(chosen(Map.of(), 16, ALL_REDUCE, 8)).isEqualTo(Algorithm.DOUBLING);
    assertThat(chosen(Map.of(), 16, ALL_REDUCE, 128 * MB)).isEqualTo(Algorithm.RING);
    assertThat(chosen(Map.of(), 16384, ALL_GATHER, MB)).isEqualTo(Algorithm.PAT);
    assertThat(chosen(Map.of(), 256, ALL_TO_ALL, 4096)).isEqualTo(Algorithm.DOUBLING);
    assertThat(chosen(Map.of(), 256, ALL_TO_ALL, 64 * MB)).isEqualTo(Algorithm.PAIRWISE);
  }

  @Test
  void onlyASmallJobGetsAStarByDefault() {
    for (int size = 2; size <= 9; size++) {
      assertThat(chosen(Map.of(), size, ALL_REDUCE, 8))
          .as("%d machines", size)
          .isEqualTo(size >= 5 && size <= 8 ? Algorithm.STAR : Algorithm.DOUBLING);
    }
    assertThat(chosen(Map.of("NCCL_ALGO", "star"), 99, ALL_REDUCE, 8)).isEqualTo(Algorithm.STAR);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "Tree | ALL_REDUCE | [Tree]",
        "Tree | ALL_GATHER | [Ring, PAT]",
        "pat,NVLS | REDUCE_SCATTER | [PAT]",
        "CollNetDirect | BARRIER | [Doubling, Star]",
        "ring;allreduce:^tree,star | ALL_REDUCE | [Ring, Doubling, Halving]",
        "ring;allreduce:^tree | BROADCAST | [Ring]",
        "alltoall:Pairwise | ALL_TO_ALL | [Pairwise]"
      })
  void ncclAlgoLimitsTheChoice(String setting, CallKind kind, String candidates) {
    assertThat(planner(Map.of("NCCL_ALGO", setting), 4).candidates(kind)).hasToString(candidates);
  }

  @Test
  void everyAlgorithmCanBeForcedByItsName() {
    for (CallKind kind : CallKind.values()) {
      for (Algorithm algorithm : Algorithm.supporting(kind)) {
        assertThat(chosen(Map.of("NCCL_ALGO", kind + ":" + algorithm), 5, kind, MB))
            .isEqualTo(algorithm);
      }
    }
  }

  @Test
  void anEntryThatExcludesAllAlgorithmsIsAWarning() {
    Settings settings = settings(Map.of("NCCL_ALGO", "allgather:tree"));
    List<String> warnings = new ArrayList<>();
    Plan plan =
        Log.withWarningListener(
            warnings::add,
            () -> {
              Planner.check(settings, new int[] {2});
              return new Planner(settings, ClusterShape.uniform(4, 1)).plan(ALL_GATHER, MB);
            });
    assertThat(plan).isEqualTo(planner(Map.of(), 4).plan(ALL_GATHER, MB));
    assertThat(warnings)
        .filteredOn(text -> text.startsWith("NCCL_ALGO=allgather:tree"))
        .singleElement()
        .asString()
        .contains("for allGather.");
  }

  @Test
  void plansKeepTheirLimitsAndAreMadeOnce() {
    Planner planner = planner(Map.of(), 6);
    for (long bytes = 0; bytes < 1L << 50; bytes += 1 + bytes / 7) {
      Plan plan = planner.plan(ALL_REDUCE, bytes);
      assertThat(plan.segmentBytes()).isBetween(1L, 4 * MB);
      assertThat(plan.channels()).isBetween(1, bytes <= plan.segmentBytes() ? 1 : 2);
      assertThat(planner.plan(ALL_REDUCE, bytes)).isSameAs(plan);
      // A planner without earlier calls must give the same plan, or ranks could disagree.
      assertThat(planner(Map.of(), 6).plan(ALL_REDUCE, bytes)).isEqualTo(plan);
    }
  }

  @Test
  void segmentsAreSmallUnlessRanksAreManyOrFarApart() {
    assertThat(planner(Map.of(), 2).plan(ALL_REDUCE, 16 * MB))
        .isEqualTo(new Plan(Algorithm.RING, 2, MB / 2));
    assertThat(planner(Map.of(), 16).plan(ALL_REDUCE, 16 * MB).segmentBytes()).isEqualTo(4 * MB);
    ClusterShape pair = ClusterShape.uniform(2, 1);
    Tuning far = new Tuning(pair, new NetworkModel(1e-3, 3e-6, 1e9, 0, 8e9), List.of());
    assertThat(new Planner(settings(Map.of()), pair, Optional.of(far)).plan(ALL_REDUCE, 16 * MB))
        .extracting(Plan::segmentBytes)
        .isEqualTo(4 * MB);
  }

  @Test
  void theTreesShareACallEvenly() {
    assertThat(planner(Map.of(), 8).planWith(Algorithm.TREE, ALL_REDUCE, MB))
        .isEqualTo(new Plan(Algorithm.TREE, 2, MB / 2));
  }

  @ParameterizedTest
  @CsvSource({
    "NCCL_BUFFSIZE, 4096, 2, 4096",
    "NCCL_MAX_NCHANNELS, 1, 1, 4194304",
    "NCCL_MIN_NCHANNELS, 16, 16, 1048576",
    "NCCL_MIN_NRINGS, 1000, 64, 262144",
    "NCCL_NSOCKS_PERTHREAD, 8, 8, 2097152"
  })
  void settingsShapeThePlan(String name, String value, int channels, long segmentBytes) {
    Planner planner = planner(Map.of(name, value), 16);
    assertThat(planner.planWith(Algorithm.RING, ALL_REDUCE, 16 * MB))
        .isEqualTo(new Plan(Algorithm.RING, channels, segmentBytes));
    assertThat(planner.planWith(Algorithm.RING, ALL_REDUCE, 1024).channels()).isOne();
  }

  @Test
  void aMeasuredWinnerBeatsTheModelWhereItApplies() {
    Optional<Tuning> tuning =
        Optional.of(
            new Tuning(
                ClusterShape.uniform(16, 2),
                NetworkModel.DEFAULT,
                List.of(
                    new Winner(ALL_REDUCE, 8, Algorithm.RING),
                    new Winner(ALL_REDUCE, 1024, Algorithm.TREE),
                    new Winner(ALL_TO_ALL, 16 * MB, Algorithm.DOUBLING))));
    Planner machines = new Planner(settings(Map.of()), ClusterShape.uniform(16, 2), tuning);
    assertThat(machines.plan(ALL_REDUCE, 64).algorithm()).isEqualTo(Algorithm.RING);
    assertThat(machines.plan(ALL_REDUCE, 128).algorithm()).isEqualTo(Algorithm.TREE);
    assertThat(machines.plan(ALL_REDUCE, 4096).algorithm()).isEqualTo(Algorithm.DOUBLING);
    assertThat(machines.plan(ALL_TO_ALL, 999 * MB).algorithm()).isEqualTo(Algorithm.DOUBLING);
    assertThat(
            new Planner(settings(Map.of()), ClusterShape.uniform(16, 1), tuning)
                .plan(ALL_REDUCE, 8)
                .algorithm())
        .isNotEqualTo(Algorithm.RING);
    Settings noRing = settings(Map.of("NCCL_ALGO", "^ring"));
    assertThat(
            new Planner(noRing, ClusterShape.uniform(16, 2), tuning)
                .plan(ALL_REDUCE, 8)
                .algorithm())
        .isEqualTo(Algorithm.DOUBLING);
  }

  @Test
  void reportsWhatChoseTheAlgorithm() {
    ClusterShape cluster = ClusterShape.uniform(4, 1);
    Tuning tuning =
        new Tuning(
            cluster, NetworkModel.DEFAULT, List.of(new Winner(ALL_REDUCE, 8, Algorithm.RING)));
    Planner tuned = new Planner(settings(Map.of()), cluster, Optional.of(tuning));
    assertThat(tuned.chosenBy(ALL_REDUCE, 8)).isEqualTo("the tuning file's measurements");
    assertThat(tuned.chosenBy(ALL_REDUCE, MB)).isEqualTo("the tuning file's model");
    Planner treesOnly = planner(Map.of("NCCL_ALGO", "Tree"), 4);
    assertThat(treesOnly.chosenBy(ALL_REDUCE, 8)).isEqualTo("NCCL_ALGO");
    assertThat(treesOnly.chosenBy(ALL_GATHER, 8)).isEqualTo("the default model");
  }

  @Test
  void aGpuWinnerAppliesToAllLargerCallsOnlyIfEachRanksShareWasLarge() {
    List<Winner> winners = List.of(new Winner(ALL_REDUCE, 256 * MB, Algorithm.TREE));
    for (int machines : new int[] {8, 16}) {
      ClusterShape shape = ClusterShape.uniform(machines, 8);
      Tuning tuning = new Tuning(shape, NetworkModel.DEFAULT, List.of(), winners);
      assertThat(tuning.onGpus(shape).at(ALL_REDUCE, 512 * MB)).contains(Algorithm.TREE);
      assertThat(tuning.onGpus(shape).at(ALL_REDUCE, 1024 * MB).isPresent())
          .isEqualTo(machines == 8);
      assertThat(tuning.onGpus(ClusterShape.uniform(2, 8)).at(ALL_REDUCE, MB)).isEmpty();
      assertThat(tuning.onHost(shape).at(ALL_REDUCE, MB)).isEmpty();
    }
  }

  @Test
  void aForcedAlgorithmReplacesTheCachedPlans() {
    Planner planner = planner(Map.of(), 4);
    for (Algorithm algorithm : planner.candidates(ALL_REDUCE)) {
      planner.force(algorithm);
      assertThat(planner.plan(ALL_REDUCE, MB).algorithm()).isEqualTo(algorithm);
    }
  }

  @Test
  void aBatchGetsOnlyTheBandwidthOfTheAdaptersThatItUses() {
    ClusterShape cluster = ClusterShape.uniform(2, 4).ledBy(Leaders.among(List.of(0, 1, 2, 3)));
    NetworkModel network = NetworkModel.estimate(true, 8000, 4);
    assertThat(List.of(1, 4, 5, 8))
        .map(segments -> cluster.networkOfBatch(network, ALL_REDUCE, segments).bandwidth())
        .containsExactly(1e9, 4e9, 2.5e9, 4e9);
  }

  private static Algorithm chosen(Map<String, String> given, int size, CallKind kind, long bytes) {
    return planner(given, size).plan(kind, bytes).algorithm();
  }

  private static Planner planner(Map<String, String> given, int size) {
    return new Planner(settings(given), ClusterShape.uniform(size, 1));
  }

  static Settings settings(Map<String, String> given) {
    return Settings.unchecked(Map.of(), given);
  }
}
