package io.jccl.program;

import static io.jccl.call.CallKind.ALL_GATHER;
import static io.jccl.call.CallKind.ALL_REDUCE;
import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.summingLong;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.peers.RankLayout;
import io.jccl.plan.LinkModel;
import io.jccl.plan.Plan;
import io.jccl.plan.Planner;
import io.jccl.program.FifoAccess.FifoRole;
import io.jccl.schedule.Algorithm;
import io.jccl.settings.Settings;
import java.util.Collections;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Tests the choice of algorithms and programs for GPUs. */
class GpuPlannerTest {
  @ParameterizedTest
  @CsvSource({"4, 125e3", "4, 1.25e9", "16, 1.25e9"})
  void onlyLongCallsTakeTheRingWhichHasOneFlowOnEachLink(int machines, double rate) {
    RankLayout layout = new RankLayout(4 * machines, rank -> rank / 4);
    GpuTopology topology = Clusters.topology(layout, LinkModel.network(true, 50e-6, rate));
    Planner planner = new GpuPlanner(0, topology, Settings.of(Map.of())).planner();
    assertThat(planner.plan(ALL_REDUCE, 8).algorithm()).isNotEqualTo(Algorithm.RING);
    assertThat(planner.plan(ALL_REDUCE, machines * (8L << 20)).algorithm())
        .isEqualTo(Algorithm.RING);
  }

  /** Each rank must get or give the whole buffer, so no link can carry less. */
  @ParameterizedTest
  @CsvSource({"BROADCAST, 0", "BROADCAST, 15", "REDUCE, 0", "REDUCE, 15"})
  void noLinkOfTheRootsMachineCarriesMuchMoreThanTheBuffer(CallKind kind, int root) {
    GpuTopology topology = Clusters.topology(new RankLayout(32, rank -> rank / 8));
    GpuPlanner planner = new GpuPlanner(0, topology, Settings.of(Map.of()));
    Call call = Clusters.call(kind, 1L << 30, root);
    Plan plan = planner.planner().plan(kind, call.bytes());
    long blockBytes = planner.layoutOf(call, plan).blockBytes;
    for (int rank = root / 8 * 8; rank < root / 8 * 8 + 8; rank++) {
      Map<FifoRole, Long> bytes =
          planner.programOf(rank, call, plan).steps().stream()
              .flatMap(step -> step.fifos().stream())
              .filter(fifo -> fifo.peer() / 8 == root / 8)
              .collect(
                  groupingBy(FifoAccess::role, summingLong(fifo -> fifo.pieces() * blockBytes)));
      assertThat(Collections.max(bytes.values())).isBetween(call.bytes(), call.bytes() * 9 / 8);
    }
  }

  @Test
  void callsWhoseMessagesHaveDifferentLimitsDoNotShareAProgram() {
    GpuTopology topology = Clusters.topology(new RankLayout(128, rank -> rank / 2));
    GpuPlanner planner = new GpuPlanner(0, topology, Settings.of(Map.of("NCCL_ALGO", "PAT")));
    Program ofShort = planner.prepare(Clusters.call(ALL_GATHER, 16, 0), new ChunkLayout());
    Program ofLong = planner.prepare(Clusters.call(ALL_GATHER, 1 << 20, 0), new ChunkLayout());
    assertThat(ofLong.steps()).hasSizeGreaterThan(ofShort.steps().size());
  }
}
