package io.jccl.launch;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import io.jccl.net.BootstrapHandle;
import io.jccl.net.BootstrapHandle.ServerHost;
import io.jccl.settings.Settings;
import java.net.InetSocketAddress;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Tests what is derived from given environment variables. No name is resolved, and no connection is
 * made.
 */
class LaunchInfoTest {
  private static final String JCCL_RUN = "JCCL_RANK=1 JCCL_SIZE=2 JCCL_JOB=a ";
  private static final String TORCHRUN = "RANK=1 WORLD_SIZE=3 MASTER_ADDR=head MASTER_PORT=29500 ";
  private static final String MPIRUN =
      "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=4 PMIX_NAMESPACE=a"
          + " ";
  private static final String SRUN =
      "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=5 SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NODELIST=n ";

  @TempDir Path home;

  @ParameterizedTest
  @CsvSource({
    "''",
    "SLURM_PROCID=0 SLURM_NTASKS=8 SLURM_JOB_ID=7 SLURM_JOB_NODELIST=n[1-2]",
    "MASTER_ADDR=head MASTER_PORT=29500 JCCL_SECRET=hush",
    "RANK=0 WORLD_SIZE=1",
    "RANK= WORLD_SIZE="
  })
  void withNoLauncherAProcessIsAlone(String variables) {
    assertThat(launch(variables))
        .extracting(LaunchInfo::rank, LaunchInfo::size)
        .containsExactly(0, 1);
    assertThat(home).isEmptyDirectory();
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          JCCL_RANK=0                           | [JCCL_RANK] set but [JCCL_SIZE] unset
          JCCL_RANK=0 JCCL_SIZE=2               | JCCL_JOB is unset
          JCCL_RANK=2 JCCL_SIZE=2               | JCCL_RANK=2; expected less than JCCL_SIZE=2
          RANK=1 WORLD_SIZE=2                   | [MASTER_ADDR, MASTER_PORT] unset
          WORLD_SIZE=2 NCCL_COMM_ID=a:1         | [RANK] unset; expected all of them, as torchrun
          RANK=one WORLD_SIZE=1                 | RANK=one is not understood
          RANK=-1 WORLD_SIZE=1                  | RANK=-1 is not understood
          OMPI_COMM_WORLD_SIZE=2                | [OMPI_COMM_WORLD_RANK, PMIX_NAMESPACE] unset
          PMI_RANK=0 PMI_SIZE=2                 | [PMI_FD] unset
          PMI_PORT=a:1 PMI_ID=0                 | [PMI_RANK, PMI_SIZE, PMI_FD] unset
          SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2 | SLURM_STEP_ID, SLURM_STEP_NODELIST] unset
          """)
  void missingLauncherVariablesAreNamed(String variables, String message) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> launch(variables))
        .withMessageContaining(message);
  }

  @Test
  void slurmIsOutermostUnlessParentProcessesShowOtherwise() {
    assertThat(launch(SRUN + MPIRUN + TORCHRUN + JCCL_RUN).size()).isEqualTo(2);
    assertThat(launch(SRUN + MPIRUN + TORCHRUN).size()).isEqualTo(3);
    assertThat(launch(SRUN + MPIRUN).size()).isEqualTo(4);
    assertThat(launch(SRUN + "WORLD_SIZE=3 MASTER_ADDR=head").size()).isEqualTo(5);
  }

  @Test
  void srunIsUsedWhenItsMpiPluginOffersNoStore() {
    assertThat(addresses(SRUN + "PMI_RANK=1 PMI_SIZE=5 PMI_JOBID=7")).isEqualTo(addresses(SRUN));
    assertThatIllegalArgumentException()
        .isThrownBy(() -> launch(SRUN + "PMI_RANK=1 PMI_SIZE=20"))
        .withMessageContaining("[PMI_FD] unset");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          gpu-7,gpu-9          | gpu-7
          n[08-11]             | n08
          n[3,5-6],m1          | n3
          m1,n[3,5-6]          | m1
          rack[1-2]n[01-04,07] | rack1n01
          n[1-2].cluster       | n1.cluster
          """)
  void srunsRankZeroIsOnTheFirstNode(String nodes, String first) {
    assertThat(addresses(SRUN + "SLURM_STEP_NODELIST=" + nodes))
        .extracting(InetSocketAddress::getHostString)
        .containsOnly(first);
  }

  @Test
  void portsAreDerivedUnlessTheUserGivesOne() {
    assertThat(addresses(TORCHRUN))
        .hasSize(4)
        .doesNotHaveDuplicates()
        .allMatch(address -> address.getPort() >= 20_000 && address.getPort() < 27_000)
        .isEqualTo(addresses(TORCHRUN + "RANK=2"))
        .doesNotContainAnyElementsOf(addresses(TORCHRUN + "MASTER_PORT=29501"));
    assertThat(addresses(TORCHRUN + "JCCL_PORT=5000"))
        .containsExactly(InetSocketAddress.createUnresolved("head", 5000));
    assertThat(addresses(TORCHRUN + "JCCL_PORT=5000 NCCL_COMM_ID=other:6000"))
        .containsExactly(InetSocketAddress.createUnresolved("other", 6000));
  }

  @Test
  void aJobOnOneMachineStaysOnLoopback() {
    for (String variables :
        List.of(
            JCCL_RUN, MPIRUN, TORCHRUN + "LOCAL_WORLD_SIZE=3", SRUN + "SLURM_STEP_NUM_NODES=1")) {
      assertThat(addresses(variables)).allMatch(each -> each.getAddress().isLoopbackAddress());
    }
  }

  @Test
  void jobsAndAttemptsDifferInLabelAndSecret() {
    String local = TORCHRUN + "LOCAL_WORLD_SIZE=3 ";
    List<BootstrapHandle> all =
        Stream.of(
                JCCL_RUN,
                JCCL_RUN + "JCCL_JOB=b",
                JCCL_RUN + "JCCL_JOB= NCCL_COMM_ID=a:1",
                JCCL_RUN + "JCCL_JOB= NCCL_COMM_ID=b:1",
                MPIRUN,
                MPIRUN + "PMIX_NAMESPACE=b",
                TORCHRUN,
                TORCHRUN + "JCCL_JOB=b",
                TORCHRUN + "MASTER_ADDR=other",
                TORCHRUN + "TORCHELASTIC_RUN_ID=b",
                local + "TORCHELASTIC_RESTART_COUNT=0",
                local + "TORCHELASTIC_RESTART_COUNT=1",
                local + "TORCHELASTIC_ERROR_FILE=/a/attempt_0/1/error.json",
                local + "TORCHELASTIC_ERROR_FILE=/b/attempt_0/1/error.json",
                SRUN,
                SRUN + "SLURM_JOB_ID=8",
                SRUN + "SLURM_STEP_ID=1",
                SRUN + "SLURM_RESTART_COUNT=1")
            .map(variables -> launch(variables).handle())
            .toList();
    assertThat(all).extracting(BootstrapHandle::label).doesNotHaveDuplicates();
    assertThat(all).extracting(LaunchInfoTest::fingerprint).doesNotHaveDuplicates();
  }

  @Test
  void communicatorsOfOneProcessDifferInLabelAndSecret() {
    AtomicInteger joined = new AtomicInteger();
    BootstrapHandle first = launch(JCCL_RUN, joined).handle();
    BootstrapHandle second = launch(JCCL_RUN, joined).handle();
    assertThat(second.label()).isNotEqualTo(first.label());
    assertThat(fingerprint(second)).isNotEqualTo(fingerprint(first));
    assertThat(fingerprint(launch(JCCL_RUN + "JCCL_RANK=0").handle()))
        .isEqualTo(fingerprint(first));
  }

  @Test
  void theLabelDoesNotDependOnTheSecret() {
    BootstrapHandle right = launch(SRUN + "JCCL_SECRET=right").handle();
    BootstrapHandle wrong = launch(SRUN + "JCCL_SECRET=wrong").handle();
    assertThat(wrong.label()).isEqualTo(right.label());
    assertThat(fingerprint(wrong)).isNotEqualTo(fingerprint(right));
    assertThat(right.serverHost()).isEqualTo(ServerHost.RANK_ZERO);
    assertThat(home).isEmptyDirectory();
  }

  @Test
  void withNoSecretNobodyListens() {
    assertThat(launch(MPIRUN + "HOME=" + home.resolve("missing")).handle().serverHost())
        .isEqualTo(ServerHost.NONE_NO_SECRET);
  }

  private static String fingerprint(BootstrapHandle handle) {
    return handle.secret().name("test");
  }

  private List<InetSocketAddress> addresses(String variables) {
    return launch(variables).handle().addresses();
  }

  private LaunchInfo launch(String variables) {
    return launch(variables, new AtomicInteger());
  }

  /** Parses space-separated variable definitions, of which later ones replace earlier ones. */
  private LaunchInfo launch(String variables, AtomicInteger joined) {
    Map<String, String> environment = new HashMap<>(Map.of("HOME", home.toString()));
    for (String definition : variables.split(" ", -1)) {
      String[] parts = definition.split("=", 2);
      environment.put(parts[0], parts[parts.length - 1]);
    }
    return LaunchInfo.of(environment, Settings.unchecked(environment, Map.of()), joined);
  }
}
