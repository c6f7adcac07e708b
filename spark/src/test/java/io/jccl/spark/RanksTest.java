package io.jccl.spark;

import static io.jccl.spark.SharedCluster.SPARK;
import static io.jccl.spark.SharedCluster.pair;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.ReduceOp;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Iterator;
import java.util.List;
import org.apache.spark.api.java.JavaRDD;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

@Tag("slow")
class RanksTest {
  /** Returns the sum of all ranks' rows. */
  static int total(Communicator comm, Iterator<Integer> rows) {
    int[] sum = {0};
    rows.forEachRemaining(row -> sum[0] += row);
    comm.allReduce(Buffer.of(sum), Buffer.of(sum), ReduceOp.SUM);
    return sum[0];
  }

  @Test
  void twoProcessesShareMemoryAndNoLogHasTheId() throws Exception {
    List<String> processes =
        SparkRanks.of(pair())
            .run(
                (comm, rows) -> {
                  assertThat(total(comm, rows)).isEqualTo(3);
                  assertThat(SparkRanks.device()).isEmpty();
                  assertThat(sharesMemory()).isTrue();
                  return "pid " + ProcessHandle.current().pid();
                });

    assertThat(processes).hasSize(2).doesNotHaveDuplicates();
    assertThat(Files.readString(SharedCluster.CLUSTER.log))
        .contains("global sync")
        .doesNotContainPattern("\\p{XDigit}{128}");
  }

  @Test
  void emptyPartitionsTakePartAndResultsComeInRankOrder() {
    JavaRDD<Integer> sparse = SPARK.parallelize(List.of(7), SharedCluster.SLOTS);

    List<String> results =
        SparkRanks.of(sparse)
            .run((comm, rows) -> comm.rank() + " of " + comm.size() + ": " + total(comm, rows));

    assertThat(results).containsExactly("0 of 4: 7", "1 of 4: 7", "2 of 4: 7", "3 of 4: 7");
  }

  @Test
  void onePartitionOrNoneAndNullResults() {
    assertThat(SparkRanks.of(SPARK.parallelize(List.of(5), 1)).<String>run((_, _) -> null))
        .containsExactly((String) null);
    assertThat(SparkRanks.of(SPARK.<Integer>emptyRDD()).run(RanksTest::total)).isEmpty();
  }

  @Test
  void settingsReachTheRanks() throws Exception {
    Path log = SharedCluster.CLUSTER.log.resolveSibling("jccl.log");
    Config tcp =
        Config.builder()
            .set("NCCL_SHM_DISABLE", "1")
            .set("NCCL_DEBUG", "INFO")
            .set("NCCL_DEBUG_FILE", log.toString())
            .build();

    assertThat(SparkRanks.of(pair()).with(tcp).run(RanksTest::total)).containsExactly(3, 3);
    assertThat(Files.readString(log)).contains("NCCL_SHM_DISABLE");
  }

  @Test
  void misuseIsNamed() {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> SparkRanks.of((JavaRDD<Integer>) null))
        .withMessage("data is null");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> SparkRanks.of(pair()).run(null))
        .withMessage("function is null");
    assertThatIllegalStateException().isThrownBy(SparkRanks::device);
  }

  private static boolean sharesMemory() throws Exception {
    return Files.readString(Path.of("/proc/self/maps")).contains("memfd:jccl");
  }
}
