package io.jccl.schedule;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatCode;

import io.jccl.call.CallKind;
import io.jccl.schedule.Move.MoveKind;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;

/** Proves every schedule by symbolic execution. */
@Timeout(120)
class AlgorithmTest {
  static Stream<Arguments> served() {
    return Arrays.stream(Algorithm.values())
        .flatMap(
            algorithm ->
                Arrays.stream(CallKind.values())
                    .filter(algorithm::supports)
                    .map(kind -> Arguments.of(algorithm, kind)));
  }

  private static int[] sizes() {
    return IntStream.concat(IntStream.rangeClosed(1, 64), IntStream.of(100, 127, 256, 257))
        .toArray();
  }

  @ParameterizedTest
  @MethodSource("served")
  void keepsTheContract(Algorithm algorithm, CallKind kind) {
    for (int size : sizes()) {
      IntStream roots =
          size <= 9 ? IntStream.range(0, size) : IntStream.of(0, 1, size * 5 / 8, size - 1);
      for (int root : kind.hasRoot() ? roots.toArray() : new int[] {0}) {
        prove(new ProofCase(algorithm, kind, size, root, 0));
        if (algorithm == Algorithm.TREE) {
          prove(new ProofCase(algorithm, kind, size, root, 1));
        }
      }
    }
  }

  @Test
  void logarithmicAlgorithmsKeepTheContractWithThousandsOfRanks() {
    for (CallKind kind : List.of(CallKind.ALL_REDUCE, CallKind.BROADCAST, CallKind.REDUCE)) {
      prove(new ProofCase(Algorithm.TREE, kind, 3001, 0, 0));
      prove(new ProofCase(Algorithm.TREE, kind, 4096, 0, 1));
      prove(new ProofCase(Algorithm.DOUBLING, kind, 3001, 0, 0));
    }
  }

  @ParameterizedTest
  @CsvSource({"HALVING, ALL_REDUCE", "PAT, REDUCE_SCATTER", "PAT, ALL_GATHER"})
  void recursiveHalvingKeepsTheContractWithLimitedMessages(Algorithm algorithm, CallKind kind) {
    for (int size : IntStream.rangeClosed(5, 33).toArray()) {
      for (int blocks : new int[] {2, 4, 8}) {
        List<Schedule> schedules =
            IntStream.range(0, size)
                .mapToObj(rank -> RecursiveHalving.schedule(kind, size, rank, blocks))
                .toList();
        prove(new ProofCase(algorithm, kind, size, 0, 0), schedules);
        assertThat(schedules.getFirst().steps().stream().flatMap(List::stream))
            .allMatch(move -> move.range().count() <= blocks);
      }
    }
  }

  @Test
  void theTwoTreesAreShallowAndShareTheLoad() {
    for (int size : sizes()) {
      int root = size / 3;
      int rounds = Integer.SIZE - Integer.numberOfLeadingZeros(size - 1);
      for (int rank = 0; rank < size; rank++) {
        int children = 0;
        for (int variant = 0; variant < 2; variant++) {
          children += TreeNode.inTree(size, rank, root, variant).children().size();
          int depth = 0;
          for (int at = rank; at != root; at = TreeNode.inTree(size, at, root, variant).parent()) {
            assertThat(++depth).isLessThanOrEqualTo(rounds + variant);
          }
        }
        assertThat(children).as("rank %d of %d", rank, size).isLessThanOrEqualTo(2);
      }
    }
  }

  private static void prove(ProofCase call) {
    prove(call, call.schedules());
  }

  private static void prove(ProofCase call, List<Schedule> schedules) {
    assertThatCode(
            () -> {
              ScheduleProof.check(call, schedules, false);
              if (call.kind() != CallKind.ALL_TO_ALL) {
                ScheduleProof.check(call, schedules, true);
              }
              if (call.algorithm() != Algorithm.STAR && call.algorithm() != Algorithm.PAIRWISE) {
                requireSharedPeers(schedules);
              }
            })
        .as("%s", call)
        .doesNotThrowAnyException();
  }

  /**
   * Checks that every peer is a power of two away. Over all algorithms together, that gives a rank
   * two peers for each doubling of the ranks.
   */
  private static void requireSharedPeers(List<Schedule> schedules) {
    int size = schedules.size();
    for (int rank = 0; rank < size; rank++) {
      for (List<Move> step : schedules.get(rank).steps()) {
        for (Move move : step) {
          int distance = Math.floorMod(move.peer() - rank, size);
          ScheduleProof.require(
              move.kind() == MoveKind.COPY
                  || Integer.bitCount(distance) == 1
                  || Integer.bitCount(size - distance) == 1,
              "has a peer that is not a power of two away");
        }
      }
    }
  }
}
