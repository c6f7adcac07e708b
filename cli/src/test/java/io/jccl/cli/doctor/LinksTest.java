package io.jccl.cli.doctor;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.cli.doctor.Check.Status;
import io.jccl.cli.doctor.PairSchedule.Pair;
import io.jccl.peers.RankLayout;
import java.util.ArrayList;
import java.util.List;
import java.util.function.BiFunction;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Tests which links are measured, and which are reported as slow. */
class LinksTest {
  @Test
  void aSmallJobHasEachPairTimedOnce() {
    for (int size = 1; size <= 16; size++) {
      assertAllPairs(new RankLayout(size, rank -> rank));
      assertAllPairs(RankLayout.oneMachine(Math.min(size, 8)));
    }
  }

  private static void assertAllPairs(RankLayout layout) {
    assertThat(PairSchedule.rounds(layout).stream().flatMap(List::stream))
        .map(pair -> ranks(pair).distinct().sorted().toList())
        .allMatch(ends -> ends.size() == 2)
        .doesNotHaveDuplicates()
        .hasSize(layout.size() * (layout.size() - 1) / 2);
  }

  @Test
  void aLargeJobTakesNoLongerAndNoMachineIsInTwoPairsAtOnce() {
    for (int size : List.of(9, 20, 1001, 4096)) {
      RankLayout layout = new RankLayout(size, rank -> rank / 8);
      List<List<Pair>> rounds = PairSchedule.rounds(layout);
      assertThat(rounds.size()).isLessThanOrEqualTo(96);
      for (List<Pair> round : rounds) {
        assertThat(round.stream().flatMap(pair -> ranks(pair).map(layout::machineOf).distinct()))
            .doesNotHaveDuplicates();
      }
      Stream<Pair> between =
          rounds.stream()
              .flatMap(List::stream)
              .filter(pair -> !layout.areLocalPeers(pair.one(), pair.other()));
      assertThat(between.flatMap(LinksTest::ranks).distinct().count()).isEqualTo(size);
    }
  }

  private static Stream<Integer> ranks(Pair pair) {
    return Stream.of(pair.one(), pair.other());
  }

  @Test
  void linksBetweenRanksThatShareAGpuAreNeverSlow() {
    assertThat(warnings(2, (a, b) -> gpu(a, b, LinkMeasurement.SHARED, 1 + 9 * a))).isEmpty();
    assertThat(warnings(2, (a, b) -> gpu(a, b, "NV4", 1 + 9 * a))).hasSize(1);
  }

  @Test
  void normalVariationGetsNoWarning() {
    // One socket reaches a tenth to a fifth of the rate of a 100 Gb/s port.
    assertThat(
            warnings(
                4,
                (a, b) ->
                    new LinkMeasurement(
                        a, b, LinkMeasurement.TCP, "eth0", 12.5, 20 + 30 * a, 1.2 + b / 3.0)))
        .isEmpty();
  }

  @Test
  void oneDirectionOfOneLinkIsNamed() {
    assertThat(warnings(4, (a, b) -> rdma(a, b, 2, a == 3 && b == 1 ? 12.6 : 24)))
        .containsExactly(
            "rank 3 (n3) to rank 1 (n1) by RDMA on mlx5_0:1: 12.6 GB/s, where others reach 24");
    assertThat(warnings(2, (a, b) -> rdma(a, b, a == 0 ? 900 : 2, 24)))
        .singleElement()
        .asString()
        .startsWith("rank 0 (n0) to rank 1 (n1)")
        .endsWith("a latency of 900 us, where others have 2");
  }

  @Test
  void aRankIsNamedOnceForAllItsLinksEvenIfTheyAreTheMajority() {
    assertThat(warnings(3, (a, b) -> rdma(a, b, 2, a == 2 || b == 2 ? 3 : 24)))
        .containsExactly(
            "every link to and from rank 2 (n2) by RDMA is slow (timed with ranks 0, 1):"
                + " at best 3 GB/s, where others reach 24");
  }

  @Test
  void aMildlySlowLinkDoesNotHideAFarSlowerOne() {
    assertThat(warnings(3, (a, b) -> rdma(a, b, 2, b != 2 ? 24 : a == 0 ? 0.1 : 10)))
        .hasSize(2)
        .first()
        .asString()
        .startsWith("rank 0 (n0) to rank 2 (n2)");
  }

  @Test
  void uniformlySlowLinksAreComparedWithTheirPort() {
    assertThat(warnings(2, (a, b) -> rdma(a, b, 2, 6)))
        .hasSize(2)
        .allMatch(text -> text.endsWith("6 GB/s, on a port that runs at 25"));
    assertThat(warnings(30, (a, b) -> rdma(a, b, 2, 6))).hasSize(16);
  }

  @Test
  void gpuLinksAreComparedOnlyWithLinksOfTheSamePath() {
    BiFunction<Integer, Integer, LinkMeasurement> healthy =
        (a, b) -> a / 2 == b / 2 ? gpu(a, b, "NV4", 90) : gpu(a, b, "PHB", 11);
    assertThat(warnings(4, healthy)).isEmpty();
    assertThat(warnings(4, (a, b) -> a == 2 && b == 3 ? gpu(a, b, "NV4", 20) : healthy.apply(a, b)))
        .containsExactly("rank 2 (n2) to rank 3 (n3) by GPU, NV4: 20 GB/s, where others reach 90");
  }

  private static LinkMeasurement rdma(int from, int to, double micros, double rate) {
    return new LinkMeasurement(from, to, LinkMeasurement.RDMA, "mlx5_0:1", 25.0, micros, rate);
  }

  private static LinkMeasurement gpu(int from, int to, String route, double rate) {
    return new LinkMeasurement(from, to, LinkMeasurement.GPU + route, null, null, 10, rate);
  }

  private static List<String> warnings(
      int size, BiFunction<Integer, Integer, LinkMeasurement> timing) {
    List<LinkMeasurement> links = new ArrayList<>();
    for (int pair = 0; pair < size * size; pair++) {
      if (pair / size != pair % size) {
        links.add(timing.apply(pair / size, pair % size));
      }
    }
    List<RankInfo> rankInfos =
        IntStream.range(0, size).mapToObj(rank -> new RankInfo(rank, "n" + rank, null, 0)).toList();
    return LinkChecks.of(links, rankInfos).stream()
        .filter(check -> check.status() == Status.WARNING)
        .map(Check::text)
        .toList();
  }
}
