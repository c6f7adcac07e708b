package io.jccl.program;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatCode;

import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.peers.RankLayout;
import io.jccl.plan.Plan;
import io.jccl.schedule.Algorithm;
import io.jccl.settings.Settings;
import java.util.Arrays;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Checks that the longest chunks that the planner allows fit in the slots and the scratch memory.
 * The planner knows only the bounds in {@link ScheduleShape} and {@link Hierarchy}.
 */
@Timeout(60)
class ProgramBoundsTest {
  @ParameterizedTest
  @CsvSource({
    "2, 2, 2",
    "5, 8, 8",
    "16, 8, 8",
    "7, 8, 3",
    "64, 1, 1",
    "100, 4, 4",
    "1, 8, 8",
    "2, 16, 8",
    "2, 25, 3"
  })
  void messagesAndPartialSumsFit(int machines, int ranksPerMachine, int ranksOfLast) {
    int size = (machines - 1) * ranksPerMachine + ranksOfLast;
    check(
        Clusters.topology(new RankLayout(size, rank -> rank / ranksPerMachine)),
        1L << 36,
        size / 2);
  }

  /** Half of the clusters have small local slots. */
  @Test
  void theyFitOnUnequalMachines() {
    SplittableRandom random = new SplittableRandom(1);
    for (int round = 0; round < 40; round++) {
      int most = random.nextInt(2, round % 4 == 0 ? 28 : 10);
      int[] machineOf =
          IntStream.range(0, random.nextInt(2, 7))
              .flatMap(machine -> IntStream.generate(() -> machine).limit(random.nextInt(most) + 1))
              .toArray();
      RankLayout layout = new RankLayout(machineOf.length, rank -> machineOf[rank]);
      check(
          random.nextBoolean()
              ? Clusters.topology(layout)
              : Clusters.topology(layout, false, false),
          1L << 33,
          random.nextInt(layout.size()));
    }
  }

  private static void check(GpuTopology topology, long bytes, int root) {
    GpuPlanner planner = new GpuPlanner(0, topology, Settings.of(Map.of()));
    GpuPlanModel model = planner.model();
    for (CallKind kind : CallKind.values()) {
      Call call = Clusters.call(kind, bytes, root);
      for (Algorithm algorithm : Algorithm.supporting(kind)) {
        int most = model.planWith(algorithm, kind, call.bytes()).channels();
        for (int channels : IntStream.of(1, most).distinct().toArray()) {
          long longest = model.maxChunkBytes(algorithm, kind, channels);
          // Shorter chunks give recursive halving more blocks in a message.
          for (int shift = 0; shift <= (algorithm.isRecursiveHalving() ? 6 : 0); shift++) {
            check(topology, planner, call, new Plan(algorithm, channels, longest >> shift & -16));
          }
        }
      }
    }
  }

  /** Both ends of a FIFO agree on its messages, so a few ranks show all kinds of them. */
  private static void check(GpuTopology topology, GpuPlanner planner, Call call, Plan plan) {
    int size = topology.layout().size();
    ChunkLayout layout = planner.layoutOf(call, plan);
    for (int rank : new int[] {0, 1, call.peer, size / 2, size / 2 - 1, size - 1}) {
      Program program = planner.programOf(rank, call, plan);
      String what =
          "%s by %s on rank %d of %s"
              .formatted(
                  call.kind, plan, rank, Arrays.toString(topology.layout().ranksPerMachine()));
      assertThat((long) layout.batch * program.scratchBlocks() * layout.chunkBytes)
          .as(what)
          .isLessThanOrEqualTo(GpuPlanner.SCRATCH_BYTES);
      for (ProgramStep step : program.steps()) {
        for (FifoAccess fifo : step.fifos()) {
          assertThat((long) fifo.pieces() * layout.chunkBytes)
              .as(what)
              .isLessThanOrEqualTo(topology.slotBytes(rank, fifo.peer()));
        }
      }
      assertThatCode(() -> new BoundsCheckedProgram(program, rank, topology).get(call.kind, layout))
          .as(what)
          .doesNotThrowAnyException();
    }
  }
}
