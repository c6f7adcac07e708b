package io.jccl.cli.doctor;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.tuple;

import io.jccl.cli.doctor.Check.Status;
import io.jccl.cuda.driver.CudaInstallation;
import io.jccl.cuda.driver.CudaInstallation.CudaVersion;
import io.jccl.cuda.driver.CudaInstallation.InstalledGpu;
import io.jccl.cuda.driver.CudaInstallation.NvrtcLibrary;
import io.jccl.net.NearestAdapters;
import io.jccl.os.RdmaPort;
import io.jccl.os.RdmaPort.Gid;
import io.jccl.peers.RankLayout;
import io.jccl.plugin.PluginSearch;
import io.jccl.rdma.PortSelector;
import io.jccl.rdma.SelectedPort;
import io.jccl.settings.Settings;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests the checks of {@code jccl doctor} on made-up machines and settings. */
class ChecksTest {
  @TempDir Path folder;

  @Test
  void pluginThatDoesNotStartIsAnErrorOnlyIfItIsRequired() {
    assertThat(PluginChecks.of(new PluginSearch(null, List.of(), false))).isEmpty();
    assertThat(PluginChecks.of(new PluginSearch(null, List.of("it has no device"), false)))
        .extracting(Check::status, Check::text)
        .containsExactly(tuple(Status.WARNING, "it has no device"));
    assertThat(PluginChecks.of(new PluginSearch(null, List.of("it has no device"), true)))
        .extracting(Check::status)
        .containsExactly(Status.ERROR);
  }

  @ParameterizedTest
  @CsvSource({
    "NCCL_SHM_DISABLE, 1, 0",
    "NCCL_P2P_DISABLE, 1, 0",
    "NCCL_ALGO, Ring, ''",
    "NCCL_PROTO, LL, ''",
    "NCCL_BUFFSIZE, 4096, 4194304",
    "NCCL_DEBUG, trace, INFO",
    "JCCL_COMPRESSION, bf16, none",
    "JCCL_TIMEOUT, 2, 1800",
    "NCCL_IB_TIMEOUT, 5, 0",
    "NCCL_TOPO_FILE, /no/such/file, ''",
    "NCCL_GRAPH_FILE, /no/such/file, ''",
    "NCCL_BUFFSIZE, 8M, ''",
    "NCCL_CONF_FILE, /no/such/file, /dev/null",
    "JCCL_TIMEOUTS, 1, ''",
    "CUDA_LAUNCH_BLOCKING, 1, 0"
  })
  void warnsAboutARiskySetting(String name, String riskyValue, String fine) {
    assertThat(problems(new SettingChecks(environment(name, riskyValue)).checks()))
        .singleElement()
        .matches(check -> check.status() == Status.WARNING && check.text().startsWith(name));
    assertThat(problems(new SettingChecks(environment(name, fine)).checks())).isEmpty();
  }

  @ParameterizedTest
  @ValueSource(strings = {"NCCL_TOPO_FILE", "NCCL_GRAPH_FILE", "JCCL_TUNING_FILE"})
  void aBrokenFileIsReportedWithItsSettingAndIgnored(String name) throws IOException {
    Path file = Files.writeString(folder.resolve("broken"), "<system><graphs>");
    SettingChecks settingChecks = new SettingChecks(environment(name, file.toString()));
    assertThat(problems(settingChecks.checks()))
        .singleElement()
        .matches(check -> check.isError() && check.text().contains(file.toString()))
        .matches(check -> String.valueOf(check.fix()).contains(name));
    assertThat(settingChecks.overrides()).containsOnlyKeys(name);
  }

  @Test
  void anUnsupportedSettingIsReportedOnlyIfItAffectsTheJob() {
    Settings settings = new SettingChecks(environment("NCCL_IB_FIFO_TC", "1")).settings();
    assertThat(SettingChecks.unsupported(settings, false, true)).isEmpty();
    assertThat(SettingChecks.unsupported(settings, true, false))
        .singleElement()
        .matches(check -> check.text().startsWith("NCCL_IB_FIFO_TC=1"));
  }

  @Test
  void aSecretIsNeverShown() {
    for (String name : List.of("JCCL_SECRET", "JCCL_SECRETS", "NCCL_SECRET")) {
      assertThat("" + new SettingChecks(environment(name, "sesame")).checks())
          .doesNotContain("sesame");
    }
  }

  @Test
  void reportsLowLimits() {
    ResourceLimits tight = new ResourceLimits(64, 2, 256 << 20, 256, 64 << 10);
    assertThat(problems(tight.checks(false)))
        .map(Check::id)
        .containsExactly("memory", "open-files");
    assertThat(tight.checks(true).getFirst().text()).contains("2 of 64 cores");
    assertThat("" + problems(tight.checks(true)).getLast())
        .contains("64 KB", "ulimit -l unlimited");
    assertThat(
            problems(
                new ResourceLimits(8, 8, 1L << 36, 1024, ResourceLimits.UNLIMITED).checks(true)))
        .isEmpty();
  }

  @Test
  void reportsAnOldJavaOnThePath() throws IOException {
    Path java = Files.createFile(Files.createDirectory(folder.resolve("bin")).resolve("java"));
    assertThat(java.toFile().setExecutable(true)).isTrue();
    String path = "/no/such/folder:" + java.getParent();
    assertThat(JavaChecks.checkJavaOnPath(path)).isEmpty();
    for (String version : List.of("1.8.0_402", "21")) {
      Files.writeString(folder.resolve("release"), "JAVA_VERSION=\"" + version + "\"\n");
      assertThat(JavaChecks.checkJavaOnPath(path).orElseThrow())
          .contains(java + " is Java " + version);
    }
    Files.writeString(folder.resolve("release"), "JAVA_VERSION=\"25.0.1\"\n");
    assertThat(JavaChecks.checkJavaOnPath(path)).isEmpty();
  }

  @Test
  void checksPeerAccessPerPairAndNvrtcByMajorVersion() {
    List<InstalledGpu> pairs =
        IntStream.range(0, 4)
            .mapToObj(i -> new InstalledGpu(i, "A40", "bus" + i, 86, List.of(i ^ 1)))
            .toList();
    CudaVersion driver = new CudaVersion(12, 2);
    NvrtcLibrary newer =
        new NvrtcLibrary(new CudaVersion(12, 9), "libnvrtc.so.12", List.of(80, 86));
    GpuChecks fine = GpuChecks.of(new CudaInstallation(driver, List.of(newer), pairs));
    assertThat(problems(fine.checks()))
        .singleElement()
        .asString()
        .contains("GPU 0 reaches only [1]", "GPU 3 reaches only [2]");
    assertThat(fine.usable()).hasSize(4);
    GpuChecks withoutNvrtc = GpuChecks.of(new CudaInstallation(driver, List.of(), pairs));
    assertThat(problems(withoutNvrtc.checks()).getFirst().fix()).contains("cuda-nvrtc=12");
    assertThat(withoutNvrtc.usable()).isEmpty();
  }

  @Test
  void listsRdmaPortsWithTheirRatesAndWhetherTheyAreUsed() {
    Gid gid = new Gid(0, 0, 0, 1);
    RdmaPort up =
        new RdmaPort("mlx5_0", 1, "active", true, false, 200_000, 1, 5, 128, false, List.of(gid));
    RdmaPort down = new RdmaPort("mlx5_1", 1, "down", false, true, 0, 0, 5, 1, true, List.of());
    List<RdmaPort> all = List.of(up, down);
    assertThat(rdma(selector(all, List.of(new SelectedPort(up, gid)), List.of()), "NCCL_NET", ""))
        .map(Check::status, Check::text)
        .containsExactly(
            tuple(Status.OK, "mlx5_0:1 (InfiniBand, 200 Gb/s) passed a test write, and is used"),
            tuple(Status.INFO, "mlx5_1:1 (RoCE, down) is not used"));
    assertThat(problems(rdma(selector(all, List.of(), List.of()), "NCCL_IB_DISABLE", "1")))
        .map(Check::text)
        .containsExactly("NCCL_IB_DISABLE=1 forces TCP between machines");
    PortSelector broken = selector(List.of(), List.of(), List.of("mlx5_0 does not open"));
    assertThat(rdma(broken, "NCCL_NET", "")).map(Check::status).containsExactly(Status.WARNING);
    assertThat(rdma(broken, "NCCL_NET", "IB")).map(Check::status).containsExactly(Status.ERROR);
  }

  @Test
  void aRankThatBarelyWaitedInInitIsReportedAsLate() {
    List<RankInfo> rankInfos =
        IntStream.range(0, 4)
            .mapToObj(rank -> new RankInfo(rank, "n" + rank, null, rank == 2 ? 0.3 : 20 + rank))
            .toList();
    assertThat(problems(JobChecks.of(rankInfos, new RankLayout(4, rank -> rank))))
        .map(Check::text)
        .containsExactly("rank 2 (n2) joined 21 s after the others");
  }

  @Test
  void aWrongSumIsFound() {
    assertThat(AllReduceCheck.findMismatch(new int[] {3, 6, 9}, 3)).isEmpty();
    assertThat(AllReduceCheck.findMismatch(new int[] {3, 6, 8}, 3))
        .contains("element 2 of 3 is 8, not 9");
  }

  @Test
  void aFindingOnSomeRanksListsThoseRanks() {
    Check all = Check.ok("java", "fine");
    Check some = Check.error("nvrtc", "not \033found", "install it");
    DoctorReport report =
        DoctorReport.of(
            List.of("a", "b", "b"),
            List.of(List.of(all), List.of(some, all), List.of(all, some)),
            List.of());
    assertThat(report)
        .hasToString(
            """
            ok       java           fine
            error    nvrtc          [ranks 1, 2 on b] not ?found
                                    Fix: install it

            1 error and 0 warnings in 3 ranks.\
            """);
  }

  private List<Check> rdma(PortSelector ports, String name, String value) {
    return RdmaChecks.of(ports, Settings.unchecked(environment(name, value), Map.of()));
  }

  private Map<String, String> environment(String name, String value) {
    return Map.of("HOME", folder.toString(), name, value);
  }

  private static List<Check> problems(List<Check> checks) {
    return checks.stream().filter(check -> check.status().compareTo(Status.INFO) > 0).toList();
  }

  private static PortSelector selector(
      List<RdmaPort> all, List<SelectedPort> chosen, List<String> problems) {
    List<String> names = chosen.stream().map(each -> each.port().name()).toList();
    return new PortSelector(all, chosen, new NearestAdapters(names, 0, 0), problems);
  }
}
