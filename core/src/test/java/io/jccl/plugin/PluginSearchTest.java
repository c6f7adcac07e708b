package io.jccl.plugin;

import static io.jccl.testing.LoopbackMachines.config;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.JcclException;
import io.jccl.ReduceOp;
import io.jccl.communicator.CommunicatorImpl;
import io.jccl.os.NetPlugin;
import io.jccl.peers.AdapterRate;
import io.jccl.testing.Gcc;
import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.ProcessRanks;
import io.jccl.testing.ThreadRanks;
import io.jccl.trace.Log;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Checks which plug-in the ranks choose, and what they report when they cannot use one. */
@Timeout(60)
class PluginSearchTest {
  @TempDir Path folder;

  /** Runs a job of two machines with these settings, and returns its warnings. */
  private static List<String> warnings(String first, String second) {
    List<String> warnings = new CopyOnWriteArrayList<>();
    return Log.withWarningListener(
        warnings::add,
        () -> {
          ThreadRanks.runConcurrently(
              Thread.ofPlatform(),
              Communicator.initAll(
                  List.of(config("NCCL_HOSTID=a " + first), config("NCCL_HOSTID=b " + second))),
              ThreadRanks.thenClose(PluginSearchTest::checkSum));
          return warnings.stream().filter(warning -> !warning.contains("Vector API")).toList();
        });
  }

  private static List<String> warnings(String settings) {
    return warnings(settings, settings);
  }

  private static void checkSum(Communicator comm) {
    int[] values = {comm.rank() + 1};
    comm.allReduce(Buffer.of(values), Buffer.of(values), ReduceOp.SUM);
    assertThat(values).containsExactly(3);
  }

  @Test
  void logShowsThePluginItsDevicesAndItsOwnMessages() throws Exception {
    Path log = folder.resolve("log");
    try (MockPlugin plugin = MockPlugin.in(folder).set("memory_kinds", 7)) {
      assertThat(warnings(plugin.setting() + "NCCL_DEBUG=INFO NCCL_DEBUG_FILE=" + log)).isEmpty();
    }
    assertThat(Files.readString(log))
        .contains(
            "NCCL INFO NET/Mock formats -1 2.50 1099511627776 five 6 7 ff\n",
            ".so, v12) with [0]mock0 (100 Gb/s, 0000:a1:00.0, host, GPU and dma-buf memory)",
            "[2]mock2 (100 Gb/s, 0000:b1:00.0, ",
            "[3]mock3 (100 Gb/s, host, ",
            "Using network Mock",
            "via NET/Mock/0 (mock0)")
        .doesNotContain("traces", "via NET/Socket");
  }

  @Test
  void plannerKnowsTheDevicesSpeed() throws Exception {
    try (MockPlugin plugin = MockPlugin.in(folder).set("device_count", 1)) {
      LoopbackMachines.run(
          "aab",
          plugin.setting(),
          comm ->
              assertThat(AdapterRate.of(((CommunicatorImpl) comm).peers(), 0))
                  .isEqualTo(new AdapterRate(true, 100_000, 2)));
    }
  }

  @ParameterizedTest
  @CsvSource({
    "init, device_count, 4, init returned ncclSystemError (NET/Mock init was told to fail)",
    "'', device_count, 0, it has no device",
    "'', offload_type, 1, mock0 needs NCCL's kernels",
    "'', memory_kinds, 2, mock0 cannot send host memory"
  })
  void pluginThatCannotStartGivesOneWarningUnlessItIsRequired(
      String failing, String variable, long value, String reason) throws Exception {
    try (MockPlugin plugin = MockPlugin.in(folder).fail(failing).set(variable, value)) {
      assertThat(warnings(plugin.setting()))
          .singleElement()
          .asString()
          .contains("cannot start: " + reason, "otherwise TCP");
      assertThat(warnings(plugin.setting())).isEmpty();
      assertThatThrownBy(() -> warnings(plugin.setting() + "NCCL_NET=Mock"))
          .isInstanceOf(JcclException.class)
          .hasMessageContainingAll("NCCL_NET=Mock, but", reason);
      assertThat(plugin.get("starts")).isOne();
      assertThat(plugin.get("contexts")).isZero();
    }
  }

  @Test
  void libraryThatIsMissingOrNoPluginGivesOneWarning() throws Exception {
    Path text = Files.writeString(folder.resolve("text.so"), "no library");
    Path other = folder.resolve("other.so");
    Gcc.compile("int ncclNetPlugin_v5;", other, "-shared");
    Map.of(
            "NCCL_NET_PLUGIN=absent",
            "libnccl-net-absent.so, which is not on the library path",
            "NCCL_NET_PLUGIN=" + text,
            "cannot be loaded: " + text + ": file too short",
            "NCCL_NET_PLUGIN=" + other,
            "exports none of ncclNetPlugin_v6 to ncclNetPlugin_v12",
            "NCCL_NET=Absent",
            "NCCL_NET=Absent names no network plug-in")
        .forEach(
            (setting, reason) ->
                assertThat(warnings(setting)).singleElement().asString().contains(reason));
  }

  @Test
  void requiredNetworkThatTheNamedLibraryCannotProvideIsAnError() throws Exception {
    try (MockPlugin plugin = MockPlugin.in(folder)) {
      assertThatThrownBy(() -> warnings("NCCL_NET=Mock NCCL_NET_PLUGIN=absent"))
          .hasMessageContaining("NCCL_NET=Mock, but NCCL_NET_PLUGIN asks for");
      assertThatThrownBy(() -> warnings(plugin.setting() + "NCCL_NET=Other"))
          .hasMessageContainingAll("NCCL_NET=Other, but", "has another name");
    }
  }

  @Test
  void railOfAPeerMayNameNoDevice() throws Exception {
    try (MockPlugin plugin = MockPlugin.in(folder)) {
      StartedPlugin started =
          StartedPlugin.of(NetPlugin.load(plugin.file()).orElseThrow(), () -> {});
      assertThat(
              Stream.of("3", "4", "-1", "mock")
                  .flatMap(rail -> started.device(Optional.of(rail)).stream()))
          .containsExactly(started.devices().get(3));
    }
  }

  @Test
  @Tag("slow")
  void pluginThatNobodyAskedForMustCarryAMessage() throws Exception {
    MockPlugin.write(folder.resolve("libnccl-net.so"), 12);
    ProcessRanks.runSingleProcess(
        Map.of("LD_LIBRARY_PATH", folder.toString(), "MOCK_FAILING", "regMr"),
        getClass(),
        "fallBackOnce");
  }

  static void fallBackOnce() {
    assertThat(warnings("")).singleElement().asString().contains("regMr returned", "otherwise TCP");
    assertThat(warnings("")).isEmpty();
  }

  @Test
  void firstPluginOfTheListThatStartsIsUsed() throws Exception {
    try (MockPlugin broken = MockPlugin.in(folder).fail("init");
        MockPlugin working = MockPlugin.in(folder)) {
      String list = broken.setting().strip() + ",absent," + working.file();
      assertThat(warnings(list)).isEmpty();
      assertThat(working.sentBytes().getFirst()).isPositive();
    }
  }

  @Test
  void pluginIsNotStartedForABuiltInNetworkOrOneMachine() throws Exception {
    try (MockPlugin plugin = MockPlugin.in(folder)) {
      assertThat(warnings(plugin.setting() + "NCCL_NET=Socket")).isEmpty();
      LoopbackMachines.run("aa", plugin.setting(), PluginSearchTest::checkSum);
      assertThat(plugin.get("starts")).isZero();
    }
  }

  @Test
  void noRankUsesAPluginThatOneLacks() throws Exception {
    try (MockPlugin plugin = MockPlugin.in(folder)) {
      assertThat(warnings(plugin.setting(), "NCCL_NET_PLUGIN=none"))
          .singleElement()
          .asString()
          .contains("all ranks need the network plug-in Mock, and rank 1 has none");
      assertThatThrownBy(() -> warnings(plugin.setting() + "NCCL_NET=Mock", ""))
          .hasMessageContaining("with NCCL_NET=Mock, all ranks need");
      assertThat(plugin.sentBytes()).containsOnly(0L);
    }
  }

  /**
   * The plug-ins take the JVM's SIGSEGV, and log from exit handlers when the JVM has ended. The
   * linker speaks German, where that is installed.
   */
  @Test
  void libraryPathIsSearchedAndTheProcessExitsWithOpenRanks() throws Exception {
    MockPlugin.write(folder.resolve("libnccl-net.so"), 12);
    MockPlugin.write(folder.resolve("libnccl-net-suffix.so"), 8);
    assertThat(
            ProcessRanks.runSingleProcess(
                Map.of(
                    "LD_LIBRARY_PATH",
                    folder.toString(),
                    "NCCL_DEBUG",
                    "INFO",
                    "LC_ALL",
                    "C.UTF-8",
                    "LANGUAGE",
                    "de",
                    "MOCK_TAKES_SIGSEGV",
                    "1"),
                getClass(),
                "useBothAndExit"))
        .contains("Mock (libnccl-net.so, v12)", "Mock (libnccl-net-suffix.so, v8)");
  }

  static void useBothAndExit() {
    assertThat(NetPlugin.load("libnccl-net-absent.so")).isEmpty();
    for (String settings : List.of("", "NCCL_NET_PLUGIN=suffix")) {
      ThreadRanks.runConcurrently(
          Thread.ofPlatform(), LoopbackMachines.open("ab", settings), PluginSearchTest::checkSum);
    }
    assertThatThrownBy(PluginSearchTest::recurse).isInstanceOf(StackOverflowError.class);
  }

  /** The JVM detects the end of the stack by a SIGSEGV. */
  @SuppressWarnings("InfiniteRecursion")
  private static void recurse() {
    recurse();
  }
}
