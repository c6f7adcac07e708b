package io.jccl.rdma;

import static io.jccl.rdma.ConnectedPair.settings;
import static io.jccl.rdma.FakeVerbs.get;
import static io.jccl.rdma.FakeVerbs.install;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.DataType;
import io.jccl.ReduceOp;
import io.jccl.communicator.NcclSplit;
import io.jccl.rdma.FakeVerbs.Scenario;
import io.jccl.settings.Settings;
import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.ThreadRanks;
import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.lang.foreign.MemorySegment;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Checks which ports a rank selects, and what it reports when it cannot use them. */
class PortSelectorTest {
  @TestFactory
  Stream<DynamicTest> onFakeVerbs(@TempDir Path folder) throws Exception {
    return FakeVerbs.run(getClass(), folder);
  }

  @ParameterizedTest
  @ValueSource(strings = {"mlx5_0:one", ":1", "mlx5_0 mlx5_1", "mlx5_0:99999999999"})
  void malformedNamesAreRefused(String names) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Config.builder().set("NCCL_IB_HCA", names))
        .withMessageContainingAll("NCCL_IB_HCA=" + names, "name:port");
  }

  /** Otherwise one dead port would make a machine's names look unlike those of its peers. */
  @Scenario
  static void aPortThatIsDownKeepsItsRailsName() throws Exception {
    install("roce0", "down0", "slow0");
    Settings settings = settings("");
    try (OpenPorts ports =
        new OpenPorts(
            PortSelector.of(settings, null), Optional.empty(), settings, new ArrayList<>())) {
      assertThat(
              Stream.of("roce0:1", "down0:1", "slow0:1")
                  .map(name -> ports.areNamedLike(Set.of(name))))
          .containsExactly(true, true, false);
    }
  }

  private static List<String> chosen(String settings, String gpu) {
    PortSelector ports = PortSelector.of(settings(settings), gpu);
    assertThat(ports.problems()).isEmpty();
    return ports.chosen().stream().map(each -> each.port().name()).toList();
  }

  @Scenario
  static void fastestPortsOfOneKindAreTakenUnlessOthersAreNamed() throws Exception {
    install("roce0", "roce1", "slow0", "down0");
    assertThat(chosen("", null)).containsExactly("roce0:1", "roce1:1");
    assertThat(chosen("NCCL_IB_HCA=slow,roce1:1:0", null)).containsExactly("roce1:1", "slow0:1");
    assertThat(chosen("NCCL_IB_HCA=^roce", null)).containsExactly("slow0:1");
    assertThat(chosen("NCCL_IB_HCA=^=roce,roce0:1", null)).containsExactly("roce1:1");
    assertThat(chosen("NCCL_IB_HCA=^slow", null)).containsExactly("roce0:1", "roce1:1");
    assertThat(chosen("NCCL_NET=Socket", null)).isEmpty();
    install("roce0", "ib0", "shut0");
    assertThat(chosen("NCCL_IB_HCA=^shut NCCL_IB_GID_INDEX=3", null)).containsExactly("ib0:1");
    assertThat(chosen("NCCL_IB_HCA=ib", null)).as("ib0:2 is spare").containsExactly("ib0:1");
    assertThat(PortSelector.tested(settings("NCCL_IB_DISABLE=1")).all())
        .hasToString(
            "[ib0:1 (InfiniBand, 200 Gb/s), ib0:2 (InfiniBand, down), roce0:1 (RoCE, 100 Gb/s)]");
    assertThat(PortSelector.tested(settings("NCCL_IB_HCA=roce")).chosen())
        .hasToString("[roce0:1 (RoCE, 100 Gb/s) with GID 3 (RoCE v2, 192.0.2.1)]");
  }

  @Scenario
  static void gpuTakesItsNearestPort() throws Exception {
    install("roce0", "roce1");
    String bridge =
        """
        <pci busid="0000:%1$d0:00.0" class="0x060400">
          <pci busid="0000:%1$d1:00.0" class="0x030200"><gpu dev="%2$d" sm="90"/></pci>
          <pci busid="0000:%1$d2:00.0" class="0x020000">
            <nic><net name="roce%2$d" dev="%2$d" port="1" speed="100000"/></nic>
          </pci>
        </pci>
        """;
    Path file = Path.of(System.getenv("SYSFS_PATH"), "topology.xml");
    Files.writeString(
        file,
        "<system version=\"1\"><cpu numaid=\"0\">%s%s</cpu></system>"
            .formatted(bridge.formatted(1, 0), bridge.formatted(2, 1)));
    String topology = "NCCL_TOPO_FILE=" + file;
    assertThat(chosen(topology, "0000:11:00.0")).containsExactly("roce0:1");
    assertThat(chosen(topology, "0000:21:00.0")).containsExactly("roce1:1");
    assertThat(chosen(topology + " NCCL_IB_HCA=roce0", "0000:21:00.0")).containsExactly("roce0:1");
  }

  @Scenario
  static void settingsReachTheQueuePairsAndTheLogShowsThePath() throws Exception {
    Path log = Path.of(System.getenv("SYSFS_PATH"), "log");
    String given =
        "NCCL_IB_TIMEOUT=14 NCCL_IB_RETRY_CNT=3 NCCL_IB_SL=5 NCCL_IB_TC=160 NCCL_IB_GID_INDEX=1";
    assertThat(warnings(given, given + " NCCL_DEBUG=INFO NCCL_DEBUG_FILE=" + log)).isEmpty();
    assertThat(Stream.of("timeout", "retries", "level", "class", "gid_index", "is_global"))
        .map(name -> get("last_" + name))
        .containsExactly(14L, 3L, 5L, 160L, 1L, 1L);
    assertThat(Files.readString(log))
        .contains(
            "NET/IB : Using [0]roce0:1/RoCE (100 Gb/s, GID 1 (RoCE v2, fe80:",
            "1[-1] -> 0[-1] [send] via NET/IB/0 (roce0 port 1)",
            "Using network IB")
        .doesNotContain("Using network Socket");
    assertThat(warnings("NCCL_IB_TIMEOUT=32", "NCCL_IB_TIMEOUT=32")).isEmpty();
    assertThat(get("last_timeout")).as("endless").isZero();
  }

  private static int gidIndex(String settings) {
    return PortSelector.of(settings(settings), null).chosen().getFirst().gid().index();
  }

  @Scenario
  static void familyAndRangeSelectTheGidOfARocePort() throws Exception {
    assertThat(gidIndex("")).isEqualTo(3);
    assertThat(gidIndex("NCCL_IB_ADDR_FAMILY=AF_INET6")).isEqualTo(4);
    assertThat(gidIndex("NCCL_IB_ADDR_RANGE=198.51.100.0/22")).isEqualTo(5);
    assertThat(gidIndex("NCCL_IB_ADDR_RANGE=2001:db8::/32")).isEqualTo(4);
    assertThat(gidIndex("NCCL_IB_ADDR_RANGE=0.0.0.0/0 NCCL_IB_ADDR_FAMILY=AF_INET6")).isEqualTo(3);
    assertThat(gidIndex("NCCL_IB_ADDR_RANGE=198.51.100.0/24 NCCL_IB_GID_INDEX=1")).isEqualTo(1);
    assertThat(warnings("NCCL_IB_ADDR_FAMILY=AF_INET6", "NCCL_IB_ADDR_FAMILY=AF_INET6")).isEmpty();
    assertThat(get("last_gid_index")).isEqualTo(4);
    assertBothFallBack("NCCL_IB_ADDR_RANGE=10.0.0.0/8", "RANGE=10.0.0.0/8", "192.0.2.1");
    install("ib0");
    assertThat(gidIndex("NCCL_IB_ADDR_RANGE=10.0.0.0/8")).isZero();
  }

  @ParameterizedTest
  @ValueSource(strings = {"10.0.0.0", "10.0.0.0/33", "10.0.0.0/-1", "host/8", "::/129", "/", "::/"})
  void malformedRangesAreRefused(String range) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Config.builder().set("NCCL_IB_ADDR_RANGE", range))
        .withMessageContainingAll("NCCL_IB_ADDR_RANGE=" + range, "10.1.0.0/16");
  }

  @Scenario
  static void partitionKeyIsAnIndexAndMustSuitThePeer() throws Exception {
    install("ib0");
    assertThat(warnings("NCCL_IB_PKEY=2", "NCCL_IB_PKEY=2")).isEmpty();
    assertThat(get("last_pkey_index")).isEqualTo(2);
    assertBothFallBack("NCCL_IB_PKEY=0x8001", "NCCL_IB_PKEY=32769", "ends at index 127");
    assertFallsBack("NCCL_IB_PKEY=1", "NCCL_IB_PKEY=2", "cannot reach ib0:1");
  }

  @Scenario
  static void splitCommunicatorCanHaveItsOwnServiceLevel() {
    LoopbackMachines.run(
        "ab",
        "NCCL_IB_SL=1",
        parent -> {
          Config config = LoopbackMachines.config("NCCL_IB_SL=6");
          try (Communicator child = NcclSplit.split(parent, 0, 0, config)) {
            sum(child);
          }
        });
    assertThat(get("last_level")).isEqualTo(6);
  }

  /** Runs a large all-reduce on two ranks with these settings, and returns their warnings. */
  private static List<String> warnings(String first, String second) {
    PrintStream usual = System.err;
    ByteArrayOutputStream printed = new ByteArrayOutputStream();
    System.setErr(new PrintStream(printed, true, UTF_8));
    FakeVerbs.clearCounts();
    try {
      List<Communicator> ranks =
          Communicator.initAll(
              List.of(
                  LoopbackMachines.config("NCCL_HOSTID=a " + first),
                  LoopbackMachines.config("NCCL_HOSTID=b " + second)));
      ThreadRanks.runConcurrently(
          Thread.ofPlatform(), ranks, ThreadRanks.thenClose(PortSelectorTest::sum));
    } finally {
      System.setErr(usual);
    }
    return printed.toString(UTF_8).lines().toList();
  }

  private static void sum(Communicator comm) {
    Buffer data = comm.allocate(DataType.INT8, 2 << 20);
    data.segment().fill((byte) 1);
    comm.allReduce(data, data, ReduceOp.SUM);
    MemorySegment twos = MemorySegment.ofArray(new byte[2 << 20]).fill((byte) 2);
    assertThat(data.segment().mismatch(twos)).isEqualTo(-1);
  }

  /** Expects one warning and TCP or, if RDMA is mandatory, an exception. Both have these words. */
  private static void assertFallsBack(String first, String second, String... words) {
    assertThat(warnings(first, second)).singleElement().asString().contains(words).contains("TCP");
    assertThat(get("data_requests")).isZero();
    assertThatThrownBy(() -> warnings("NCCL_NET=IB " + first, "NCCL_NET=IB " + second))
        .hasMessageContaining("NCCL_NET=IB demands RDMA")
        .hasMessageContainingAll(words);
  }

  private static void assertBothFallBack(String settings, String... words) {
    assertFallsBack(settings, settings, words);
  }

  @Scenario
  static void badNamesPortsAndIndicesAreExplained() throws Exception {
    install("roce0", "down0");
    assertBothFallBack(
        "NCCL_IB_HCA=mlx5_7", "names mlx5_7", "roce0:1 (RoCE, 100 Gb/s)", "unset it");
    assertBothFallBack("NCCL_IB_HCA=roce0:2", "names roce0:2", "roce0:1");
    assertBothFallBack("NCCL_IB_HCA=down0", "down0:1 is \"down\"", "cable", "roce0:1");
    assertBothFallBack("NCCL_IB_GID_INDEX=9 NCCL_IB_HCA=roce", "INDEX=9", "3 (RoCE v2, 192.0.2.1)");
    assertThat(warnings("NCCL_IB_HCA=roce0,roce7", "NCCL_IB_HCA=roce0,roce7"))
        .singleElement()
        .asString()
        .contains("names roce7", "other RDMA ports");
    assertThat(get("data_requests")).isPositive();
  }

  @Scenario
  static void devicesThatWillNotOpenAreExplained() throws Exception {
    install("shut0");
    assertBothFallBack("", "cannot open shut0", "Permission denied", "/dev/infiniband");
    assertBothFallBack("NCCL_IB_HCA=mlx5", "this machine has shut0 (cannot be opened)");
    install("strange0");
    assertBothFallBack("", "the kernel has strange0", "ibverbs-providers");
  }

  @Scenario
  static void machineWithoutDevicesIsSilentUnlessRdmaWasAskedFor() throws Exception {
    install();
    assertThat(warnings("", "")).isEmpty();
    assertBothFallBack("NCCL_IB_HCA=mlx5", "this machine has no RDMA device");
    assertThatThrownBy(() -> warnings("NCCL_NET=IB", "")).hasMessageContaining("no RDMA device");
    assertThatThrownBy(() -> warnings("NCCL_NET=IB NCCL_IB_DISABLE=1", ""))
        .hasMessageContaining("NCCL_IB_DISABLE=1 turns RDMA off");
  }

  @Scenario
  static void lowLimitOnLockedMemoryIsExplained() {
    FakeVerbs.call("limit_locked_memory", 64 << 10);
    assertBothFallBack("", "ulimit -l is 64 KB", "ulimit -l unlimited");
    FakeVerbs.call("limit_locked_memory", 512 << 10);
    assertThat(warnings("", "")).singleElement().asString().contains("512 KB", "TCP");
    FakeVerbs.call("limit_locked_memory", 3 << 20);
    assertThat(warnings("NCCL_NET=IB NCCL_MAX_NCHANNELS=1", "NCCL_NET=IB NCCL_MAX_NCHANNELS=1"))
        .singleElement()
        .asString()
        .contains("register 2048 KB", "3072 KB", "copied");
    assertThat(get("data_requests")).isPositive();
  }

  @Scenario
  static void peersThatLackRdmaOrCannotBeReachedGetTcp() throws Exception {
    String off = "NCCL_IB_DISABLE=1";
    assertThat(warnings(off, off)).isEmpty();
    assertThat(warnings("", off)).singleElement().asString().contains("rank 1 has no RDMA port");
    assertThat(warnings(off, "")).singleElement().asString().contains("rank 0: " + off);
    assertThat(warnings("NCCL_NET=Socket", "NCCL_IB_HCA=roce0,roce8"))
        .hasSize(2)
        .last()
        .asString()
        .contains("TCP");
    install("roce0", "island0", "ib0");
    assertFallsBack(
        "NCCL_IB_HCA=roce", "NCCL_IB_HCA=island", "cannot reach island0", "retry counter");
    assertFallsBack("NCCL_IB_HCA=roce", "NCCL_IB_HCA=ib", "different kinds of network");
  }
}
