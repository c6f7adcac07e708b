package io.jccl.launch;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.launch.LauncherCluster.Result;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIfEnvironmentVariable;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Tests {@code fromEnvironment} under the real launchers.
 *
 * <p>If {@code LAUNCHERS} is set, no test is skipped, and a missing launcher is a failure.
 */
@EnabledIfEnvironmentVariable(
    named = "LAUNCHERS",
    matches = ".+",
    disabledReason = "needs root and the launchers; see .ci/install-launchers")
@Tag("slow")
class LaunchersTest {
  private static final String MPIRUN = "/bin/mpirun --allow-run-as-root --oversubscribe";
  private static final String MPIEXEC = "$LAUNCHERS/mpich/bin/mpiexec";
  private static final String MPIEXEC_BY_RSH = MPIEXEC + " -launcher rsh -launcher-exec $RSH";
  private static final String TORCHRUN = "$LAUNCHERS/torch/bin/torchrun --no-python";

  /** Runs two programs in each rank, one after the other. */
  private static final String TWICE = "sh -c \"$PROGRAM >/dev/null && $PROGRAM\"";

  @TempDir static Path folder;
  private static LauncherCluster cluster;

  @BeforeAll
  static void start() throws IOException {
    cluster = new LauncherCluster(folder);
    cluster.startSlurm();
  }

  @AfterAll
  static void stop() throws IOException {
    if (cluster != null) {
      cluster.close();
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"openmpi4", "openmpi5"})
  void mpirunOnOneMachine(String version) throws Exception {
    assertJoins(2, "$LAUNCHERS/" + version + MPIRUN + " -n 2 $PROGRAM");
  }

  /** Rank 0 is not on mpirun's machine, and the two machines share no home folder. */
  @ParameterizedTest
  @ValueSource(strings = {"openmpi4", "openmpi5"})
  void mpirunAcrossMachines(String version) throws Exception {
    String ranks = " -n 1 -H host1 $PROGRAM : -n 1 -H host0 $PROGRAM";
    assertJoins(2, "$LAUNCHERS/" + version + MPIRUN + " --mca plm_rsh_agent $RSH" + ranks);
  }

  @Test
  void mpiexecOnOneMachine() throws Exception {
    assertJoins(2, MPIEXEC + " -n 2 " + TWICE);
  }

  @Test
  void mpiexecAcrossMachinesNeedsNoHomeFolder() throws Exception {
    assertJoins(3, "HOME=/nonexistent " + MPIEXEC_BY_RSH + " -hosts host1:2,host0:1 -n 3 $PROGRAM");
  }

  @Test
  void commIdLeavesTheStoreAlone() throws Exception {
    assertJoins(
        2, "NCCL_COMM_ID=host1:5000 " + MPIEXEC_BY_RSH + " -hosts host1,host0 -n 2 " + TWICE);
  }

  @Test
  void aStoreIsWaitedForOnlyUntilTheTimeOut() throws Exception {
    assertFails(
        MPIEXEC_BY_RSH + " -hosts host0,host1 -n 1 $PROGRAM 1 : -n 1 true",
        "init waited 1 s at the launcher's store");
  }

  @Test
  void srunOnOneMachine() throws Exception {
    assertJoins(2, "srun -N 1 -n 2 $PROGRAM");
  }

  @Test
  void srunAcrossMachines() throws Exception {
    assertJoins(3, "srun -N 2 -n 3 $PROGRAM");
  }

  @Test
  void srunWithoutASharedHomeFolderHasAWrongSecret() throws Exception {
    assertFails(
        "srun -K -N 2 sh -c 'HOME=$(mktemp -d) exec $PROGRAM'", "rank 1 has another secret");
  }

  @Test
  void srunNeedsItsStoreWhenRankZeroIsNotOnTheFirstNode() throws Exception {
    String srun = "srun -K -n 2 -m arbitrary -w host1,host0";
    assertFails(srun + " $PROGRAM", "give srun --mpi=pmi2");
    assertJoins(2, srun + " --mpi=pmi2 $PROGRAM");
  }

  @Test
  void aBatchScriptIsOneRank() throws Exception {
    assertJoins(1, "mkfifo batch && sbatch -n 3 --wrap '$PROGRAM >batch' && cat batch");
  }

  @Test
  void theInnermostLauncherWins() throws Exception {
    assertJoins(2, "RANK=2 WORLD_SIZE=3 srun -n 1 " + MPIEXEC + " -launcher fork -n 2 $PROGRAM");
    assertJoins(2, MPIEXEC + " -n 1 srun -N 1 -n 2 $PROGRAM");
  }

  @Test
  void torchrunOnOneMachine() throws Exception {
    assertJoins(2, TORCHRUN + " --nproc-per-node 2 $PROGRAM");
  }

  /** Only the machine whose rank failed counts the restart. */
  @Test
  void torchrunAcrossMachinesAfterARestart() throws Exception {
    assertJoins(
        2,
        """
        launch() {
          $HOSTS_COMMAND on $1 %s --nnodes 2 --max-restarts 1 --rdzv-backend c10d \
            --rdzv-endpoint host0 --rdzv-conf last_call_timeout=1 sh -c "$2"
        }
        launch host1 '[ $TORCHELASTIC_RESTART_COUNT = 1 ] && $PROGRAM' &
        launch host0 'mkdir first-attempt && exec sleep 60 || $PROGRAM' && wait $!
        """
            .formatted(TORCHRUN));
  }

  private static void assertJoins(int size, String line) throws Exception {
    Result result = cluster.run(line);
    int sum = (1 << size) - 1;
    List<String> reports =
        IntStream.range(0, size)
            .mapToObj(rank -> LaunchedRank.report(rank, size, sum, sum))
            .toList();
    assertThat(result.output().lines().filter(each -> each.startsWith("launched rank ")))
        .as(result.output())
        .containsExactlyInAnyOrderElementsOf(reports);
    assertThat(result.status()).as(result.output()).isZero();
  }

  private static void assertFails(String line, String cause) throws Exception {
    Result result = cluster.run(line);
    assertThat(result.output()).contains(cause);
    assertThat(result.status()).isNotZero();
  }
}
