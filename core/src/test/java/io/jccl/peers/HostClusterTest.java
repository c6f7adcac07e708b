package io.jccl.peers;

import static io.jccl.call.CallKind.ALL_REDUCE;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.net.NearestAdapters;
import io.jccl.plan.NetworkModel;
import io.jccl.plan.Plan;
import io.jccl.plan.Planner;
import io.jccl.schedule.Algorithm;
import io.jccl.settings.Settings;
import java.util.List;
import java.util.Map;
import java.util.function.IntUnaryOperator;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Checks the leaders and the model that follow from adapters. A letter names a rank's adapter. */
@Timeout(60)
class HostClusterTest {
  private static HostCluster cluster(
      String machine, int ranks, boolean isRdma, IntUnaryOperator megabitsOf) {
    RankLayout layout = new RankLayout(ranks, rank -> rank / machine.length());
    Rails rails =
        new Rails(
            layout,
            rank ->
                new NearestAdapters(
                    List.of("" + machine.charAt(layout.localRankOf(rank))),
                    0,
                    megabitsOf.applyAsInt(rank)));
    return HostCluster.of(layout, rails, isRdma);
  }

  @ParameterizedTest
  @CsvSource({
    "aaaaaaaa, 16,    '[0, 1, 2, 3]',             1",
    "aaa,      6,     '[0, 1, 2]',                1",
    "abcdefgh, 16384, '[0, 1, 2, 3, 4, 5, 6, 7]', 8",
    "aaaabbbb, 16,    '[0, 4, 1, 5]',             2",
    "abcabcab, 16,    '[0, 1, 2, 3, 4, 5]',       3",
    "aaab,     8,     '[0, 3]',                   2",
    "abcdefgh, 19,    '[0, 1, 2]',                3" // The last machine has three ranks.
  })
  void eachAdapterHasAsManyLeaders(String machine, int ranks, String leaders, int adapters) {
    HostCluster cluster = cluster(machine, ranks, true, _ -> 400_000);
    assertThat(cluster.shape().leaders().localRanks()).hasToString(leaders);
    assertThat(cluster.network().bandwidth()).isEqualTo(adapters * 400 * NetworkModel.GBIT);
  }

  @Test
  void theSlowestAdapterGivesTheRateAndAnUnknownOneTheDefault() {
    NetworkModel tcp = cluster("aa", 6, false, rank -> rank == 5 ? 25_000 : 100_000).network();
    assertThat(tcp.bandwidth()).isEqualTo(25 * NetworkModel.GBIT);
    assertThat(tcp.hopSeconds()).isEqualTo(NetworkModel.DEFAULT.hopSeconds());
    assertThat(cluster("aa", 6, false, rank -> rank == 5 ? 0 : 100_000).network())
        .isEqualTo(NetworkModel.DEFAULT);
    assertThat(cluster("aa", 6, true, _ -> 0).network().hopSeconds())
        .isLessThan(NetworkModel.DEFAULT.hopSeconds() / 10);
  }

  @Test
  void aCallSpreadsOverTheAdaptersOnlyIfThatSavesTime() {
    HostCluster cluster = cluster("abcdefgh", 128, true, _ -> 400_000);
    Planner planner =
        new Planner(Settings.unchecked(Map.of(), Map.of()), cluster.shape(), cluster.network());
    assertThat(planner.planWith(Algorithm.RING, ALL_REDUCE, 8 << 20))
        .isEqualTo(new Plan(Algorithm.RING, 2, 1 << 20));
    assertThat(planner.planWith(Algorithm.RING, ALL_REDUCE, 128 << 10))
        .isEqualTo(new Plan(Algorithm.RING, 1, 128 << 10));
  }
}
