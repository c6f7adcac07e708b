package io.jccl.host.internode;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.DataType;
import io.jccl.call.CallKind;
import io.jccl.call.ReduceOpKind;
import io.jccl.plugin.MockPlugin;
import io.jccl.testing.CollectiveCase;
import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.MemoryKind;
import io.jccl.testing.ThreadRanks;
import java.nio.file.Path;
import java.util.List;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Counts what each adapter of a machine sends. The adapters are the devices of a plug-in. */
@Tag("slow")
@Timeout(120)
class AdapterSharesTest {
  @TempDir Path folder;

  @ParameterizedTest
  @CsvSource({"Ring, 4, 4", "Ring, 3, 6", "Tree, 4, 4", "Tree, 2, 4"})
  void theAdaptersOfAMachineCarryEqualBytes(String algorithm, int adapters, int localRanks)
      throws Exception {
    try (MockPlugin counted = MockPlugin.in(folder).set("device_count", adapters);
        MockPlugin others = MockPlugin.in(folder).set("device_count", adapters)) {
      run(
          3,
          localRanks,
          rank -> (rank < localRanks ? counted : others).setting() + "NCCL_ALGO=" + algorithm,
          comm -> check(comm, CallKind.ALL_REDUCE, 230_001, 0));
      List<Long> sent = counted.sentBytes().subList(0, adapters);
      assertThat(sent.getFirst()).isPositive();
      assertThat(sent)
          .allSatisfy(bytes -> assertThat(bytes).isCloseTo(sent.getFirst(), withinPercentage(1)));
    }
  }

  /** Only the last rank of a machine has the second adapter, so local ranks 0 and 3 lead. */
  @Test
  void leadersNeedNotBeTheFirstRanks() throws Exception {
    try (MockPlugin one = MockPlugin.in(folder).set("device_count", 1);
        MockPlugin two = MockPlugin.in(folder).set("device_count", 2)) {
      run(
          2,
          4,
          rank -> (rank % 4 < 2 ? one : two).setting() + "NCCL_BUFFSIZE=65536",
          comm -> CollectiveCase.KINDS.forEach(kind -> check(comm, kind, 20_001, 5)));
      assertThat(two.sentBytes().get(1)).isGreaterThan(two.sentBytes().getFirst());
    }
  }

  private static void check(Communicator comm, CallKind kind, int count, int root) {
    new CollectiveCase(
            kind, DataType.INT32, ReduceOpKind.SUM, count, root, false, MemoryKind.ARRAY, 1)
        .check(comm);
  }

  private static void run(
      int machines,
      int localRanks,
      IntFunction<String> settingsOf,
      ThreadRanks.Body<Communicator> body) {
    List<Config> configs =
        IntStream.range(0, machines * localRanks)
            .mapToObj(rank -> "NCCL_HOSTID=" + rank / localRanks + " " + settingsOf.apply(rank))
            .map(LoopbackMachines::config)
            .toList();
    ThreadRanks.runConcurrently(
        Thread.ofPlatform(), Communicator.initAll(configs), ThreadRanks.thenClose(body));
  }
}
