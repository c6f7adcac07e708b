package io.jccl.program;

import static io.jccl.call.CallKind.ALL_REDUCE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.jccl.JcclException;
import io.jccl.call.Call;
import io.jccl.peers.RankLayout;
import io.jccl.plan.Plan;
import io.jccl.schedule.Algorithm;
import io.jccl.settings.Settings;
import java.util.Map;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Checks that chunks which do not fit are refused. */
class BoundsCheckedProgramTest {
  private static final GpuTopology FOUR_MACHINES =
      Clusters.topology(new RankLayout(4, rank -> rank));
  private static final long SLOT_BYTES = FOUR_MACHINES.slotBytes(0, 1);

  private BoundsCheckedProgram program;
  private ChunkLayout layout;

  private void compile(GpuTopology topology, Algorithm algorithm, long chunkBytes, long bytes) {
    GpuPlanner planner = new GpuPlanner(0, topology, Settings.of(Map.of()));
    Call call = Clusters.call(ALL_REDUCE, bytes, 0);
    Plan plan = new Plan(algorithm, 1, chunkBytes);
    program = new BoundsCheckedProgram(planner.programOf(0, call, plan), 0, topology);
    layout = planner.layoutOf(call, plan);
  }

  private Program get() {
    return program.get(ALL_REDUCE, layout);
  }

  private static void assertRefused(ThrowingCallable call) {
    assertThatThrownBy(call)
        .isInstanceOfSatisfying(JcclException.class, e -> assertThat(e.code()).isEqualTo(3))
        .hasMessageContaining("for allReduce, which do not fit");
  }

  @ParameterizedTest
  @CsvSource({"RING, 1", "HALVING, 2"})
  void aMessageMayJustFillItsSlot(Algorithm algorithm, int pieces) {
    compile(FOUR_MACHINES, algorithm, SLOT_BYTES / pieces, 1 << 30);
    assertThat((long) layout.chunkBytes * pieces).isEqualTo(SLOT_BYTES);
    assertThat(get().usesPackets()).isFalse();
    layout.chunkBytes += 16;
    assertRefused(this::get);
  }

  /** A ring of two ranks has two pieces on each FIFO. */
  @Test
  void packetsMayFillTheSlotsOfAllTheirMessages() {
    GpuTopology topology = Clusters.topology(RankLayout.oneMachine(2));
    compile(topology, Algorithm.RING, 4096, 4096);
    layout.messages = Program.SLOTS;
    layout.chunkBytes = Program.SLOTS * topology.slots().packetData() / 2;
    assertThat(get().usesPackets()).isTrue();
    layout.chunkBytes += 16;
    assertRefused(this::get);
  }

  @Test
  void partialSumsMustFitInScratchMemory() {
    compile(FOUR_MACHINES, Algorithm.DOUBLING, SLOT_BYTES, 1 << 30);
    layout.batch = GpuPlanner.SCRATCH_BYTES / layout.chunkBytes / get().scratchBlocks() + 1;
    assertRefused(this::get);
  }

  /**
   * The formula for a star assumes that no neighbor has shorter slots than the rest of the rail.
   */
  @Test
  void thePlannerChecksEachCall() {
    GpuTopology topology =
        new GpuTopology(
            FOUR_MACHINES.layout(),
            FOUR_MACHINES.rings(),
            FOUR_MACHINES.lines(),
            FOUR_MACHINES.local(),
            FOUR_MACHINES.network(),
            new GpuTopology.SlotSizes(SLOT_BYTES, 4096, SLOT_BYTES, SLOT_BYTES, 0, 0),
            FOUR_MACHINES.threadBlocks());
    GpuPlanner planner = new GpuPlanner(0, topology, Settings.of(Map.of("NCCL_ALGO", "Star")));
    planner.prepare(Clusters.call(ALL_REDUCE, 4096, 0), new ChunkLayout());
    assertRefused(() -> planner.prepare(Clusters.call(ALL_REDUCE, 1 << 20, 0), new ChunkLayout()));
  }
}
