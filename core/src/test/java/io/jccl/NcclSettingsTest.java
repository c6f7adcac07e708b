package io.jccl;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.ProcessRanks;
import io.jccl.testing.ThreadRanks;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.function.IntFunction;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** Runs jobs with the NCCL settings that container images and job scripts often contain. */
@Timeout(120)
class NcclSettingsTest {
  private static final List<String> UNSUPPORTED_NETWORK_SETTINGS =
      List.of("NCCL_IB_ROCE_VERSION_NUM=1", "NCCL_MNNVL_ENABLE=1", "NCCL_ALGO=NVLS");

  @TempDir Path folder;

  @Test
  void eachUnusableValueGetsExactlyOneWarning() throws Exception {
    Path missingPath = folder.resolve("no/such");
    Path conf = Files.writeString(folder.resolve("conf"), "NCCL_IB_TC=high\nNCCL_IB_SL 3\n");
    List<String> unusable =
        List.of(
            "NCCL_IB_RETRY_CNT=13",
            "NCCL_SOCKET_IFNAME==lo,=lo",
            "NCCL_ALGO=allreduce:nvls",
            "NCCL_P2P_DISABLE=true",
            "NCCL_DEBUG_FILE=" + missingPath,
            "NCCL_GRAPH_FILE=" + missingPath,
            "NCCL_TOPO_FILE=" + Files.createFile(folder.resolve("empty")));
    for (List<String> warnings :
        warningsByRank(unusable, _ -> List.of("NCCL_DEBUG=WARN", "NCCL_CONF_FILE=" + conf))) {
      assertThat(warnings).hasSize(unusable.size() + 2);
      assertNamedOnce(warnings, unusable);
      assertNamedOnce(warnings, List.of("NCCL_IB_TC", "NCCL_IB_SL"));
    }
  }

  @Test
  void jobOnOneMachineDoesNotWarnAboutNetworkSettings() throws Exception {
    assertThat(warningsByRank(UNSUPPORTED_NETWORK_SETTINGS, _ -> List.of()))
        .allMatch(List::isEmpty);
  }

  @Test
  void jobAcrossMachinesWarnsOnceAboutEachUnsupportedNetworkSetting() throws Exception {
    for (List<String> warnings :
        warningsByRank(UNSUPPORTED_NETWORK_SETTINGS, rank -> List.of("NCCL_HOSTID=" + rank))) {
      assertNamedOnce(warnings, UNSUPPORTED_NETWORK_SETTINGS);
    }
  }

  @Test
  void equivalentValuesOnDifferentRanksDoNotConflict() {
    List<Config> configs =
        List.of(
            LoopbackMachines.config("NCCL_HOSTID=a"),
            LoopbackMachines.config("NCCL_HOSTID=b NCCL_MIN_NCHANNELS=0 NCCL_MAX_NRINGS=8"),
            LoopbackMachines.config("NCCL_HOSTID=c NCCL_ALGO=^NVLS NCCL_SOCKET_NTHREADS=1"));
    ThreadRanks.runConcurrently(
        Thread.ofPlatform(),
        Communicator.initAll(configs),
        ThreadRanks.thenClose(NcclSettingsTest::sum));
  }

  private static void assertNamedOnce(List<String> warnings, List<String> settings) {
    for (String setting : settings) {
      String name = setting.split("=", 2)[0];
      assertThat(warnings).filteredOn(line -> line.contains(name)).as(name).hasSize(1);
    }
  }

  /**
   * Runs a job of two processes, which must succeed, and returns each rank's warnings about NCCL's
   * settings.
   */
  private static List<List<String>> warningsByRank(
      List<String> commonSettings, IntFunction<List<String>> rankSettings) throws Exception {
    IntFunction<List<String>> prefix =
        rank -> {
          List<String> command = new ArrayList<>(List.of("env"));
          command.addAll(commonSettings);
          command.addAll(rankSettings.apply(rank));
          return command;
        };
    List<List<String>> warnings = new ArrayList<>();
    try (ProcessRanks job =
        ProcessRanks.start(2, NcclSettingsTest.class, "sumOnTwoCommunicators", prefix)) {
      for (int rank = 0; rank < 2; rank++) {
        warnings.add(
            job.awaitSuccess(rank)
                .lines()
                .filter(l -> l.matches("jccl: warning: .*NCCL_.*"))
                .toList());
      }
    }
    return warnings;
  }

  static void sumOnTwoCommunicators(Communicator comm) {
    sum(comm);
    try (Communicator second = Communicator.fromEnvironment()) {
      sum(second);
    }
  }

  private static void sum(Communicator comm) {
    int[] values = new int[1 << 20];
    values[values.length - 1] = 1;
    comm.allReduce(Buffer.of(values), Buffer.of(values), ReduceOp.SUM);
    assertThat(values[values.length - 1]).isEqualTo(comm.size());
  }
}
