package io.jccl.cli.simulator;

import static io.jccl.call.CallKind.ALL_REDUCE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.jccl.call.CallKind;
import io.jccl.plan.Plan;
import io.jccl.schedule.Algorithm;
import io.jccl.settings.Settings;
import java.util.LongSummaryStatistics;
import java.util.Map;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Checks the plans for machines of 8 GPUs on a switch, each with an adapter of 400 Gbit/s. */
@Timeout(120)
class GpuSimulatorTest {
  private static final long MB = 1 << 20;
  private static final long GB = 1 << 30;
  private static final double ADAPTER_RATE = 50e9;
  private static final double NVLINK_RATE = 450e9;

  private static GpuSimulator cluster(int machines, CallKind kind) {
    return cluster(machines, kind, ADAPTER_RATE, 3e-6);
  }

  private static GpuSimulator cluster(int machines, CallKind kind, double rate, double latency) {
    return new GpuSimulator(
        GpuMachine.onASwitch(8), machines, rate, latency, kind, Settings.of(Map.of()));
  }

  @ParameterizedTest
  @ValueSource(ints = {2, 8, 32, 128, 2048})
  void adaptersShareAllReduceEquallyAndSendLittleMoreThanTheyMust(int machines) {
    GpuSimulator cluster = cluster(machines, ALL_REDUCE);
    for (long bytes : new long[] {25_000_000, 25 * MB, 1_000_000_000, GB}) {
      GpuSimulator.Counts counts = cluster.counts(cluster.planner().plan(ALL_REDUCE, bytes), bytes);
      checkAdapters(counts, 2.0 * (machines - 1) / machines * bytes);
      if (bytes > 100 * MB) {
        assertThat(counts.blocks()).isGreaterThanOrEqualTo(8);
        assertThat(counts.chunkBytes()).isGreaterThanOrEqualTo(64 << 10);
      }
    }
  }

  @ParameterizedTest
  @CsvSource({"ALL_GATHER,1", "REDUCE_SCATTER,1", "ALL_TO_ALL,8"})
  void soDoCollectivesWithParts(CallKind kind, int buffersPerMachine) {
    for (int machines : new int[] {2, 8, 32, 128}) {
      GpuSimulator cluster = cluster(machines, kind);
      for (long bytes : new long[] {25 * MB, GB}) {
        checkAdapters(
            cluster.counts(cluster.planner().plan(kind, bytes), bytes),
            (machines - 1.0) / machines * bytes * buffersPerMachine);
      }
    }
  }

  private static void checkAdapters(GpuSimulator.Counts counts, double least) {
    LongSummaryStatistics sent =
        counts.adapterBytes().stream().mapToLong(each -> each).summaryStatistics();
    assertThat(sent.getCount()).isEqualTo(8);
    assertThat((double) sent.getMax()).isLessThanOrEqualTo(1.1 * (double) sent.getMin());
    assertThat((double) sent.getSum()).isBetween(least, 1.1 * least);
  }

  @ParameterizedTest
  @ValueSource(ints = {2, 4, 8, 32, 128})
  void aLongAllReduceKeepsTheSlowerKindOfLinkBusy(int machines) {
    GpuSimulator cluster = cluster(machines, ALL_REDUCE);
    double onLinks =
        Math.max(
            2.0 * 7 / 8 * GB / NVLINK_RATE,
            2.0 * (machines - 1) / machines * GB / 8 / ADAPTER_RATE);
    assertThat(onLinks / cluster.seconds(cluster.planner().plan(ALL_REDUCE, GB), GB))
        .isBetween(0.9, 1.0);
  }

  @ParameterizedTest
  @EnumSource(
      mode = EnumSource.Mode.EXCLUDE,
      names = {"SEND", "RECV", "ALL_TO_ALL_UNEVEN"})
  void theFormulaChoosesNearlyAsWellAsTheSimulator(CallKind kind) {
    checkChoices(kind, 3, 16, 128);
  }

  @ParameterizedTest
  @EnumSource(
      mode = EnumSource.Mode.EXCLUDE,
      names = {"SEND", "RECV", "ALL_TO_ALL_UNEVEN"})
  @Tag("slow")
  void soItDoesOnOtherClusters(CallKind kind) {
    checkChoices(kind, 2, 8, 50, 1024);
  }

  private static void checkChoices(CallKind kind, int... machineCounts) {
    for (int machines : machineCounts) {
      for (GpuSimulator cluster :
          new GpuSimulator[] {cluster(machines, kind), cluster(machines, kind, 3e9, 50e-6)}) {
        for (long bytes = 16 << 10; bytes <= GB; bytes *= 16) {
          long used = kind == CallKind.BARRIER ? 0 : bytes;
          double chosen = chosenSeconds(cluster, kind, used);
          for (Algorithm other : cluster.planner().candidates(kind)) {
            Plan plan = cluster.planner().planWith(other, kind, used);
            assertThat(chosen)
                .as("%d bytes on %d machines, against %s", used, machines, plan)
                .isLessThan(1.35 * cluster.seconds(plan, used));
          }
        }
      }
    }
  }

  private static double chosenSeconds(GpuSimulator cluster, CallKind kind, long bytes) {
    return cluster.seconds(cluster.planner().plan(kind, bytes), bytes);
  }

  @ParameterizedTest
  @EnumSource(names = {"GATHER", "SCATTER"})
  void aLongGatherOrScatterKeepsTheRootsAdaptersBusy(CallKind kind) {
    double onLinks = 127.0 / 128 * GB / 8 / ADAPTER_RATE;
    assertThat(onLinks / chosenSeconds(cluster(128, kind), kind, GB)).isBetween(0.9, 1.0);
  }

  @ParameterizedTest
  @EnumSource(names = {"BROADCAST", "REDUCE"})
  void aLongBroadcastOrReduceIsNotBoundByTheRootsNvlink(CallKind kind) {
    double onAdapters = GB / 8.0 / ADAPTER_RATE;
    assertThat(onAdapters / chosenSeconds(cluster(2, kind), kind, GB)).isBetween(0.9, 1.0);
    assertThat(onAdapters / chosenSeconds(cluster(128, kind), kind, GB)).isBetween(0.75, 1.0);
  }

  @ParameterizedTest
  @EnumSource(names = {"BROADCAST", "REDUCE"})
  void itKeepsSlowerAdaptersBusy(CallKind kind) {
    double rate = ADAPTER_RATE / 2;
    assertThat(GB / 8.0 / rate / chosenSeconds(cluster(8, kind, rate, 3e-6), kind, GB))
        .isBetween(0.9, 1.0);
  }

  @ParameterizedTest
  @EnumSource(names = {"ALL_GATHER", "REDUCE_SCATTER"})
  void partsOfSomeKilobytesAddLittleToTheTimeOfTheShortest(CallKind kind) {
    GpuSimulator cluster = cluster(2048, kind);
    assertThat(chosenSeconds(cluster, kind, 256 * MB))
        .isLessThan(2 * chosenSeconds(cluster, kind, MB));
  }

  @Test
  void aSlowNetworkSetsTheTime() {
    GpuSimulator cluster = cluster(4, ALL_REDUCE, 1e8, 3e-6);
    assertThat(cluster.seconds(cluster.planner().planWith(Algorithm.RING, ALL_REDUCE, GB), GB))
        .isCloseTo(1.5 * GB / 8 / 1e8, withinPercentage(2));
  }

  @Test
  void eachHopOfAShortCallAddsItsLatency() {
    double[] seconds = new double[2];
    for (int i = 0; i < 2; i++) {
      GpuSimulator cluster = cluster(8, ALL_REDUCE, ADAPTER_RATE, (i + 1) * 1e-3);
      seconds[i] = cluster.seconds(new Plan(Algorithm.RING, 1, 16 << 10), 4096);
    }
    assertThat(seconds[1] - seconds[0]).isCloseTo(14e-3, withinPercentage(1));
  }
}
