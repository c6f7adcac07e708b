package io.jccl.cuda.plan;

import static io.jccl.cuda.abi.KernelLimits.PACKETS_PER_THREAD;
import static io.jccl.cuda.abi.KernelLimits.PACKET_DATA_BYTES;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.DataType;
import io.jccl.call.CallKind;
import io.jccl.call.CallSignature;
import io.jccl.call.ReduceOpKind;
import io.jccl.cuda.abi.DirectPlan;
import io.jccl.cuda.abi.KernelLimits;
import io.jccl.peers.RankLayout;
import io.jccl.program.Clusters;
import io.jccl.program.GpuPlanner;
import io.jccl.program.GpuTopology;
import io.jccl.settings.Settings;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Checks plans against what the kernels of direct collectives take for granted. */
@Timeout(60)
class DirectPlannerTest {
  private static final String RANK_COUNTS = "io.jccl.cuda.plan.H100#rankCounts";
  private static final List<CallKind> COLLECTIVES =
      Stream.of(CallKind.values())
          .filter(kind -> !kind.isTransfer() && kind != CallKind.ALL_TO_ALL_UNEVEN)
          .toList();

  private final SplittableRandom random = new SplittableRandom(15);
  private final DirectPlan plan = new DirectPlan();

  @ParameterizedTest
  @MethodSource(RANK_COUNTS)
  void everyPlanCoversItsBytesAndFitsItsSlotsAndThreads(int ranks) {
    for (int trial = 0; trial < 40; trial++) {
      GridSizer grid =
          trial < 10
              ? H100.defaultGrid(ranks)
              : H100.grid(
                  ranks, 32 * random.nextInt(1, 20), random.nextInt(1, 70), random.nextInt(1, 70));
      DirectPlanner planner = H100.planner(grid, random.nextBoolean());
      for (CallKind kind : COLLECTIVES) {
        for (int size = 0; size < 100; size++) {
          long bytes = kind == CallKind.BARRIER ? 0 : awkwardSize();
          int root = random.nextInt(ranks);
          planner.plan(kind, bytes, root, plan);
          try {
            checkRoles(kind, ranks, root);
            checkPieces(kind, bytes);
            checkTiles(planner);
          } catch (AssertionError e) {
            throw new AssertionError(
                "%s of %d bytes at root %d by %s".formatted(kind, bytes, root, planner), e);
          }
        }
      }
    }
  }

  /** Returns a size up to 32 GB, which is often next to a small multiple of a power of two. */
  private long awkwardSize() {
    long power = 1L << random.nextInt(random.nextBoolean() ? 18 : 33);
    return random.nextBoolean()
        ? random.nextLong(8 * power)
        : random.nextInt(1, 9) * power + random.nextInt(-1, 2);
  }

  private void checkRoles(CallKind kind, int ranks, int root) {
    int all = (int) ((1L << ranks) - 1);
    boolean rootSends = kind == CallKind.BROADCAST || kind == CallKind.SCATTER;
    boolean rootReceives = kind == CallKind.REDUCE || kind == CallKind.GATHER;
    int users = kind == CallKind.BARRIER ? 0 : all;
    require(plan.sources == (rootSends ? 1 << root : users), "the sources");
    require(plan.targets == (rootReceives ? 1 << root : users), "the targets");
    int busy = plan.idleRank < ranks ? all & ~(1 << plan.idleRank) : all;
    require(plan.workers == (plan.hasTwoRounds ? busy : plan.targets), "the workers");
    require(
        kind != CallKind.ALL_REDUCE || plan.isLowLatency || plan.sharesBuffer,
        "an all-reduce overwrites no input that peers read in place");
  }

  private void checkPieces(CallKind kind, long bytes) {
    if (plan.hasTwoRounds) {
      require(!kind.hasParts(), "only a whole buffer is sliced");
      require(plan.sendStride == plan.pieceBytes, "the slices of the input adjoin");
      require(plan.recvStride == plan.pieceBytes, "the slices of the output adjoin");
      require(plan.pieceBytes % 16 == 0, "the slices are aligned");
      long excess = plan.pieceBytes * Integer.bitCount(plan.workers) - bytes;
      require(excess >= 0, "the slices cover the buffer");
      require(excess < 512L * Integer.bitCount(plan.workers), "the slices are even");
    } else {
      require(plan.pieceBytes == bytes, "a piece is a whole part");
      require(plan.sendStride == (kind.scatters() ? bytes : 0), "the parts of the input");
      require(plan.recvStride == (kind.gathers() ? bytes : 0), "the parts of the output");
    }
  }

  private void checkTiles(DirectPlanner planner) {
    AreaLayout layout = planner.layout();
    require(plan.channels >= 1 && plan.channels <= layout.channels(), "the channels exist");
    require(
        plan.channels == 1 || (plan.channels - 1) * plan.tileBytes < plan.pieceBytes,
        "each channel has a tile");
    if (!plan.isLowLatency) {
      require(plan.tileBytes <= layout.stagingBytes(), "a tile fits in a staging slot");
      require(plan.tileBytes % 16 == 0, "the tiles are aligned");
      return;
    }
    long packets = plan.tileBytes / PACKET_DATA_BYTES;
    long threadsPerRank = packets / PACKETS_PER_THREAD;
    require(packets % PACKETS_PER_THREAD == 0, "a tile divides among a group's threads");
    for (long word = packets; word <= 2048; word += packets) {
      long reciprocal = Integer.toUnsignedLong(plan.tileReciprocal);
      require(((word - 1) * reciprocal) >> 32 == word / packets - 1, "a group's last thread");
      require((word * reciprocal) >> 32 == word / packets, "the next group's first thread");
    }
    require(plan.channels * plan.tileBytes >= plan.pieceBytes, "one tile a channel covers a piece");
    require(packets <= layout.roundPackets(), "a tile fits in a slot of packets");
    require(threadsPerRank >= 3, "each field of the header has a thread");
    require(threadsPerRank * planner.grid().ranks() <= planner.grid().threads(), "the threads");
  }

  /** AssertJ would take most of the time of so many checks. */
  private static void require(boolean holds, String rule) {
    if (!holds) {
      throw new AssertionError("this does not hold: " + rule);
    }
  }

  @ParameterizedTest
  @MethodSource(RANK_COUNTS)
  void aRankTakesAtMost32BlocksUnlessItsUserAsksForMore(int ranks) {
    GridSizer grid = H100.defaultGrid(ranks);
    assertThat(grid.availableBlocks(0)).isEqualTo(32);
    assertThat(channelsOfAllReduce(grid, 4)).isOne();
    assertThat(channelsOfAllReduce(grid, 1L << 30)).isEqualTo(32);
    assertThat(channelsOfAllReduce(H100.grid(ranks, 512, 48, 64), 1L << 30)).isEqualTo(48);
    assertThat(channelsOfAllReduce(H100.grid(ranks, 512, 1, 5), 1L << 30)).isEqualTo(5);
  }

  private int channelsOfAllReduce(GridSizer grid, long bytes) {
    H100.planner(grid, false).plan(CallKind.ALL_REDUCE, bytes, 0, plan);
    return plan.channels;
  }

  @ParameterizedTest
  @ValueSource(longs = {0, 1, 7, 29, 1000, (1L << 32) - 5})
  void theCallsOfAGroupStartOnDifferentChannels(long firstNumber) {
    DirectPlanner planner = H100.planner(H100.defaultGrid(8), false);
    int[] channels =
        LongStream.range(firstNumber, firstNumber + KernelLimits.GROUP_CALLS)
            .mapToInt(number -> firstChannel(planner, number, CallKind.ALL_REDUCE))
            .toArray();
    assertThat(channels).doesNotHaveDuplicates();
    assertThat(IntStream.of(channels)).allMatch(channel -> channel >= 0 && channel < 32);
    // Four calls of eight channels each then share none.
    assertThat(IntStream.of(channels).limit(4).map(channel -> channel / 8)).doesNotHaveDuplicates();
    assertThat(firstChannel(planner, firstNumber, CallKind.BROADCAST))
        .as("the channel on which a different call with the same number is noticed")
        .isEqualTo(channels[0]);
  }

  private static int firstChannel(DirectPlanner planner, long number, CallKind kind) {
    return planner.firstChannel(
        CallSignature.of(number, kind, DataType.FLOAT32, ReduceOpKind.SUM, 0, true));
  }

  @ParameterizedTest
  @MethodSource(RANK_COUNTS)
  void theBatchInvariantSettingsOfVllmKeepAllReduceDirect(int ranks) {
    Map<String, String> settings =
        new HashMap<>(
            Map.of(
                "NCCL_ALGO", "allreduce:tree",
                "NCCL_PROTO", "Simple",
                "NCCL_MIN_NCHANNELS", "1",
                "NCCL_MAX_NCHANNELS", "1",
                "NCCL_NTHREADS", "1"));
    GpuTopology topology = Clusters.topology(RankLayout.oneMachine(ranks));
    assertThat(new GpuPlanner(0, topology, Settings.of(settings)).hasSchedules()).isFalse();
    settings.put("NCCL_MAX_NCHANNELS", "2");
    assertThat(new GpuPlanner(0, topology, Settings.of(settings)).hasSchedules()).isTrue();
  }
}
