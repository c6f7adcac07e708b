package io.jccl.cuda.plan;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.cuda.Wiring;
import io.jccl.cuda.plan.AreaPlacement.AreaLocation;
import io.jccl.program.GpuPlanner;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Tests where the memory that ranks share lies, and how much of it there is. */
@Timeout(60)
class AreaPlacementTest {
  private static final String RANK_COUNTS = "io.jccl.cuda.plan.H100#rankCounts";
  private static final long MAX_GPU_BYTES = 128 << 20;

  @ParameterizedTest
  @MethodSource(RANK_COUNTS)
  void anAreaIsWithItsReceiverOnASwitchAndOnPcie(int ranks) {
    for (Wiring wiring : List.of(Wiring.SWITCH, Wiring.PCIE)) {
      AreaPlacement placement = new AreaPlacement(ranks, wiring::links);
      boolean isOnHost = wiring == Wiring.PCIE;
      for (int rank = 0; rank < ranks; rank++) {
        int receiver = rank;
        assertThat(
                IntStream.range(0, ranks)
                    .filter(sender -> sender != receiver)
                    .mapToObj(sender -> placement.locate(sender, receiver)))
            .containsExactlyInAnyOrderElementsOf(
                IntStream.range(0, ranks - 1)
                    .mapToObj(index -> new AreaLocation(receiver, isOnHost, index))
                    .toList());
        assertThat(placement.areasOf(receiver, isOnHost)).isEqualTo(ranks - 1);
        assertThat(placement.areasOf(receiver, !isOnHost)).isZero();
      }
    }
  }

  /**
   * The 24 ordered pairs without a link each cross one of the 8 directed links between the halves,
   * and one of the 24 within a half.
   */
  @Test
  void aCubeMeshRelaysEvenlyAndNeverThroughTheHost() {
    AreaPlacement placement = new AreaPlacement(8, Wiring.CUBE_MESH::links);
    List<AreaLocation> locations = new ArrayList<>();
    int[][] pairsOverLink = new int[8][8];
    for (int sender = 0; sender < 8; sender++) {
      for (int receiver = 0; receiver < 8; receiver++) {
        if (sender != receiver) {
          AreaLocation location = placement.locate(sender, receiver);
          locations.add(location);
          pairsOverLink[sender][location.owner()]++;
          pairsOverLink[location.owner()][receiver] += location.owner() == receiver ? 0 : 1;
        }
      }
    }
    assertThat(locations)
        .doesNotHaveDuplicates()
        .noneMatch(AreaLocation::isOnHost)
        .allMatch(location -> location.index() < placement.areasOf(location.owner(), false));
    for (int gpu = 0; gpu < 8; gpu++) {
      int from = gpu;
      assertThat(pairsOverLink[from])
          .as("the pairs that use each link from GPU %d", from)
          .containsExactly(
              IntStream.range(0, 8)
                  .map(to -> from ^ to)
                  .map(bits -> bits == 4 ? 4 : bits > 0 && bits < 4 ? 2 : 0)
                  .toArray());
      assertThat(placement.areasOf(gpu, false)).isEqualTo(7);
    }
  }

  @ParameterizedTest
  @MethodSource(RANK_COUNTS)
  void aRankNeedsUnder128MbOfGpuMemory(int ranks) {
    GridSizer grid = H100.defaultGrid(ranks);
    for (Wiring wiring : ranks <= 8 ? List.of(Wiring.values()) : List.of(Wiring.SWITCH)) {
      AreaPlacement placement = new AreaPlacement(ranks, wiring::links);
      int shares = placement.areasPerBudget();
      AreaLayout direct =
          AreaLayout.withChannels(FifoLayout.forTransfers(grid, shares), grid, shares);
      AreaLayout withRings =
          AreaLayout.withChannels(FifoLayout.forPrograms(grid, shares, true), grid, shares);
      int areas =
          IntStream.range(0, ranks).map(rank -> placement.areasOf(rank, false)).max().orElseThrow();
      assertThat(direct.ownAreaBytes() + areas * direct.bytes())
          .as("%s", wiring)
          .isLessThan(MAX_GPU_BYTES);
      assertThat(withRings.ownAreaBytes() + areas * withRings.bytes() + GpuPlanner.SCRATCH_BYTES)
          .as("%s with forced rings", wiring)
          .isLessThan(MAX_GPU_BYTES);
    }
  }
}
