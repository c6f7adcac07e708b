package io.jccl.host.internode;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.ReduceOp;
import io.jccl.schedule.TreeNode;
import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.ThreadRanks;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Checks in the log which algorithms and links calls use between machines. */
@Timeout(60)
class AlgorithmChoiceTest {
  @TempDir Path folder;

  @ParameterizedTest
  @ValueSource(strings = {"abcd", "abcdabcd"})
  void theHalvesOfACallTakeBothTrees(String layout) throws IOException {
    List<String> log =
        log(
            layout,
            "NCCL_ALGO=Tree NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=NET",
            comm -> sum(comm, 1 << 15));
    boolean hasSecondLeader = layout.length() > 4;
    for (int tree = 0; tree < 2; tree++) {
      int channel = hasSecondLeader ? 0 : tree;
      int first = hasSecondLeader ? 4 * tree : 0;
      for (int machine = 1; machine < 4; machine++) {
        int parent = TreeNode.inTree(4, machine, 0, tree).parent();
        String link =
            "0%d/0 : %d[-1] -> %d[-1]".formatted(channel, first + machine, first + parent);
        assertThat(log).as(link).anyMatch(line -> line.contains(link));
      }
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          NCCL_ALGO=NVLS                               | allows none of [Ring, Tree,
          NCCL_ALGO=^ring,tree,doubling,halving,star   | allows none of [Ring, Tree,
          NCCL_ALGO=Tree JCCL_DETERMINISTIC=1          | JCCL_DETERMINISTIC=1
          NCCL_ALGO=Tree                               |
          NCCL_ALGO=alltoall:doubling JCCL_DETERMINISTIC=1 |
          """)
  void anIgnoredAlgoGetsOneWarning(String settings, String reason) throws IOException {
    List<String> log =
        log(
            "abc",
            settings + " NCCL_DEBUG=WARN",
            comm -> {
              sum(comm, 1);
              sum(comm, 2);
            });
    assertThat(log)
        .filteredOn(line -> line.contains("NCCL WARN"))
        .hasSize(reason == null ? 0 : 1)
        .allSatisfy(line -> assertThat(line).contains(" is ignored for allReduce: ", reason));
  }

  private static void sum(Communicator comm, int count) {
    Buffer data = Buffer.of(new float[count]);
    comm.allReduce(data, data, ReduceOp.SUM);
  }

  private List<String> log(String layout, String settings, ThreadRanks.Body<Communicator> body)
      throws IOException {
    Path file = folder.resolve("log");
    LoopbackMachines.run(layout, settings + " NCCL_DEBUG_FILE=" + file, body);
    return Files.readAllLines(file);
  }
}
