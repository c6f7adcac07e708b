package io.jccl.program;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.peers.RankLayout;
import io.jccl.plan.Plan;
import io.jccl.schedule.Algorithm;
import io.jccl.settings.Settings;
import java.util.Map;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Checks that the longest chunks that the planner allows fit in the slots and the scratch memory.
 * Kernels do not check that, and the planner knows only the bounds in {@link ScheduleShape}.
 */
@Timeout(60)
class ProgramBoundsTest {
  @ParameterizedTest
  @CsvSource({"2, 2, 2", "5, 8, 8", "16, 8, 8", "7, 8, 3", "64, 1, 1", "100, 4, 4", "1, 8, 8"})
  void messagesAndPartialSumsFit(int machines, int ranksPerMachine, int ranksOfLast) {
    int size = (machines - 1) * ranksPerMachine + ranksOfLast;
    GpuTopology topology = Clusters.topology(new RankLayout(size, rank -> rank / ranksPerMachine));
    GpuPlanner planner = new GpuPlanner(0, topology, Settings.of(Map.of()));
    GpuPlanModel model = planner.model();
    for (CallKind kind : CallKind.values()) {
      Call call = Clusters.call(kind, 1L << 36, size / 2);
      for (Algorithm algorithm : Algorithm.supporting(kind)) {
        long longest = model.maxChunkBytes(algorithm, kind, 1);
        // Shorter chunks give recursive halving more blocks in a message.
        for (int shift = 0; shift <= (algorithm.isRecursiveHalving() ? 6 : 0); shift++) {
          check(topology, planner, call, new Plan(algorithm, 1, longest >> shift & -16));
        }
      }
    }
  }

  private static void check(GpuTopology topology, GpuPlanner planner, Call call, Plan plan) {
    int size = topology.layout().size();
    ChunkLayout layout = planner.layoutOf(call, plan);
    for (int rank : new int[] {0, 1, size / 2, size / 2 - 1, size - 1}) {
      Program program = planner.programOf(rank, call, plan);
      String what = "%s by %s on rank %d".formatted(call.kind, plan, rank);
      assertThat((long) layout.batch * program.scratchBlocks() * layout.chunkBytes)
          .as(what)
          .isLessThanOrEqualTo(GpuPlanner.SCRATCH_BYTES);
      for (ProgramStep step : program.steps()) {
        for (FifoAccess fifo : step.fifos()) {
          assertThat((long) fifo.pieces() * layout.chunkBytes)
              .as(what)
              .isLessThanOrEqualTo(Clusters.slotBytes(topology, rank, fifo.peer()));
        }
      }
    }
  }
}
