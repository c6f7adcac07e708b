package io.jccl.program;

import static java.util.Objects.requireNonNull;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatCode;

import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.peers.RankLayout;
import io.jccl.plan.LinkModel;
import io.jccl.schedule.Algorithm;
import io.jccl.settings.Settings;
import java.util.List;
import java.util.Map;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Proves the GPU's programs. A layout has a letter for each rank, which names its machine. */
@Timeout(120)
class ProgramProofTest {
  /** With this limit, a chunk has 4 KB of each block. */
  private static final String BUFFSIZE = "16384";

  @ParameterizedTest
  @ValueSource(
      strings = {"aa", "aaaaa", "ab", "abc", "aabb", "abab", "aaab", "abbcccbca", "aabbccdd"})
  void everyAlgorithm(String layout) {
    prove(layout);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "aaa",
        "aaaaaaaa",
        "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
        "abcdefghijklm",
        "aabbccddeeff",
        "aaaaaaaabbbbbbbb",
        "aaaaaaaabbbbbbbcccccddd",
        "aabbccddeeffgghhiijjkk",
        "aaaaaaaaaaaaaaaaaaaaaaaaab"
      })
  @Tag("slow")
  void everyAlgorithmOnMoreRanks(String layout) {
    prove(layout);
  }

  /** The root's place decides which ranks are its relays, and whether it has any. */
  @ParameterizedTest
  @CsvSource({
    "aaabb, 450e9, true",
    "aaaaabbbbcccc, 450e9, true",
    "abcdabcdabcdabcd, 450e9, true",
    "aaabbb, 50e9, false",
    "aaaaaaaabb, 450e9, false"
  })
  void broadcastAndReduceWithEachRoot(String machines, double adapterRate, boolean hasRelays) {
    RankLayout layout = new RankLayout(machines.length(), machines::charAt);
    GpuTopology topology = Clusters.topology(layout, LinkModel.network(false, 3e-6, adapterRate));
    for (CallKind kind : List.of(CallKind.BROADCAST, CallKind.REDUCE)) {
      for (Algorithm algorithm : Algorithm.supporting(kind)) {
        GpuPlanner planner = new GpuPlanner(0, topology, forcing(algorithm));
        assertThat(planner.model().relays.usesRelays(algorithm, kind, 2))
            .isEqualTo(hasRelays && (algorithm == Algorithm.TREE || algorithm == Algorithm.RING));
        for (int root = 0; root < layout.size(); root++) {
          Call call = Clusters.call(kind, 200_000, root);
          new ProgramProof(topology, _ -> planner, call, root % 2 == 0).check();
        }
      }
    }
  }

  /** The last ranks of the first machine are no leaders, and get many pieces in one message. */
  @Test
  void aLongAllToAllOnUnequalMachines() {
    GpuTopology topology = Clusters.topology(new RankLayout(24, rank -> rank / 16));
    GpuPlanner planner = new GpuPlanner(0, topology, Settings.of(Map.of()));
    Call call = Clusters.call(CallKind.ALL_TO_ALL, 1 << 20, 0);
    new ProgramProof(topology, _ -> planner, call, false).check();
  }

  private static Settings forcing(Algorithm algorithm) {
    return Settings.of(Map.of("NCCL_ALGO", algorithm.name(), "NCCL_BUFFSIZE", BUFFSIZE));
  }

  /** The slots hold only a few pieces of the shortest length, 128 bytes. */
  @ParameterizedTest
  @CsvSource({"abcde, 256", "aabbccddeeffgghh, 256", "aabccddeefgghhiijjk, 1024"})
  void recursiveHalvingWithLimitedMessages(String machines, int slotBytes) {
    RankLayout layout = new RankLayout(machines.length(), machines::charAt);
    GpuTopology real = Clusters.topology(layout);
    GpuTopology topology =
        new GpuTopology(
            layout,
            real.rings(),
            real.lines(),
            real.local(),
            real.network(),
            new GpuTopology.SlotSizes(slotBytes, slotBytes, slotBytes, slotBytes, 0, 0),
            real.threadBlocks());
    GpuPlanner planner =
        new GpuPlanner(0, topology, Settings.of(Map.of("NCCL_ALGO", "Halving,PAT")));
    for (CallKind kind :
        List.of(CallKind.ALL_REDUCE, CallKind.REDUCE_SCATTER, CallKind.ALL_GATHER)) {
      for (long part : new long[] {100, 1200}) {
        Call call = Clusters.call(kind, kind.hasParts() ? part : part * layout.size(), 0);
        assertThat(
                planner.model().shape(requireNonNull(planner.plan(call)), kind).maxMessageBlocks())
            .isLessThan(Math.ceilDiv(layout.machines(), 2));
        new ProgramProof(topology, _ -> planner, call, false).check();
        new ProgramProof(topology, _ -> planner, call, true).check();
      }
    }
  }

  private static void prove(String machines) {
    RankLayout layout = new RankLayout(machines.length(), machines::charAt);
    // On one machine, programs run with or without packets, and trees may be lines.
    for (int variant = 0; variant < (layout.machines() == 1 ? 4 : 1); variant++) {
      GpuTopology topology = Clusters.topology(layout, variant % 2 == 1, variant >= 2);
      for (Algorithm algorithm : Algorithm.values()) {
        GpuPlanner planner = new GpuPlanner(0, topology, forcing(algorithm));
        for (CallKind kind : CallKind.values()) {
          if (algorithm.supports(kind) && (variant < 2 || algorithm == Algorithm.TREE)) {
            prove(topology, _ -> planner, kind, algorithm.toString());
          }
        }
      }
      if (variant == 1 && layout.size() <= AllPairsPrograms.MAX_RANKS) {
        List<GpuPlanner> planners =
            IntStream.range(0, layout.size())
                .mapToObj(rank -> new GpuPlanner(rank, topology, Settings.of(Map.of())))
                .toList();
        for (CallKind kind : CallKind.values()) {
          if (!Algorithm.supporting(kind).isEmpty()) {
            prove(topology, planners::get, kind, "all pairs");
          }
        }
      }
    }
  }

  private static void prove(
      GpuTopology topology, IntFunction<GpuPlanner> planners, CallKind kind, String algorithm) {
    int size = topology.layout().size();
    // The longest call has several batches, and is too long for packets.
    long longest = kind.hasParts() ? 33_000 : 33_000L * size;
    int round = 0;
    for (long bytes : new long[] {0, 100, 9_000, longest}) {
      Call call = Clusters.call(kind, bytes, (size - 1) * round / 3);
      boolean isInPlace = round++ % 2 == 1;
      assertThatCode(() -> new ProgramProof(topology, planners, call, isInPlace).check())
          .as("%s of %d bytes by %s, root %d, %s", kind, bytes, algorithm, call.peer, topology)
          .doesNotThrowAnyException();
    }
  }
}
