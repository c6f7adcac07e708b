package io.jccl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.jccl.bootstrap.UniqueIdCodec;
import io.jccl.communicator.CommunicatorImpl;
import io.jccl.settings.Settings;
import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.ProcessRanks;
import io.jccl.testing.ThreadRanks;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.function.IntFunction;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests init over TCP on loopback: which connections may join, and how failures are reported. */
class ClusterInitTest {
  private static final String OVER_TCP = "NCCL_SHM_DISABLE=1 ";

  /**
   * Returns the first of {@code count} consecutive free ports. They are below the ephemeral range,
   * so no outgoing connection takes them before the test does.
   */
  static int findFreePorts(int count) {
    for (int first = 14_000 + (int) (ProcessHandle.current().pid() % 500) * 8; ; first += count) {
      try {
        for (int port = first; port < first + count; port++) {
          new ServerSocket(port, 1, InetAddress.getLoopbackAddress()).close();
        }
        return first;
      } catch (IOException taken) {
        // One of these ports is in use, so try the next range.
      }
    }
  }

  static void assertAllReduceWorks(Communicator comm) {
    int[] one = {1};
    comm.allReduce(Buffer.of(one), Buffer.of(one), ReduceOp.SUM);
    assertThat(one).containsExactly(comm.size());
  }

  /** Asserts that init fails on every rank, with a message that contains all the given text. */
  private static void assertInitFailsOnAllRanks(
      int size, IntFunction<String> settings, String... expectedText) {
    UniqueId id = UniqueId.create();
    ThreadRanks.runThreads(
        size,
        rank ->
            assertThatThrownBy(
                    () ->
                        Communicator.initRank(
                            size,
                            id,
                            rank,
                            LoopbackMachines.config(OVER_TCP + settings.apply(rank))))
                .isInstanceOf(JcclException.class)
                .hasMessageContainingAll(expectedText));
  }

  @ParameterizedTest
  @ValueSource(strings = {"NCCL_ALGO=Ring", "NCCL_BUFFSIZE=65536", "JCCL_DETERMINISTIC=1"})
  void settingThatDiffersOnOneRankIsReportedOnAllRanks(String setting) {
    assertInitFailsOnAllRanks(
        3, rank -> rank == 2 ? setting : "", setting.split("=", 2)[0], "rank 0 has", "rank 2 has");
  }

  @Test
  void unknownInterfaceOnOneRankIsReportedOnAllRanks() {
    assertInitFailsOnAllRanks(
        3,
        rank -> rank == 1 ? "NCCL_SOCKET_IFNAME=eth9" : "",
        "NCCL_SOCKET_IFNAME=eth9",
        "lo:127.0.0.1");
  }

  @Test
  void compressionAndDeterministicModeCannotBeCombined() {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> LoopbackMachines.open("ab", "JCCL_COMPRESSION=bf16 JCCL_DETERMINISTIC=1"))
        .withMessageContaining("not both");
  }

  @Test
  void initTimeoutNamesTheMissingRanks() {
    UniqueId id = UniqueId.create();
    ThreadRanks.runThreads(
        2,
        rank ->
            assertThatThrownBy(
                    () ->
                        Communicator.initRank(
                            4, id, 2 * rank, LoopbackMachines.config(OVER_TCP + "JCCL_TIMEOUT=2")))
                .isInstanceOf(JcclTimeoutException.class)
                .hasMessageContaining("ranks [1, 3]"));
  }

  @Test
  void differentSizesAndDuplicateRanksAreReported() {
    for (String expectedText : List.of("same size", "two callers claim rank 1")) {
      UniqueId id = UniqueId.create();
      boolean sizesDiffer = expectedText.equals("same size");
      ThreadRanks.runThreads(
          2,
          i ->
              assertThatThrownBy(
                      () ->
                          Communicator.initRank(
                              sizesDiffer ? 2 + i : 3,
                              id,
                              sizesDiffer ? i : 1,
                              LoopbackMachines.config(OVER_TCP)))
                  .hasMessageContaining(expectedText));
    }
  }

  @Test
  void portRangeSkipsPortsInUseAndIsReportedWhenExhausted() throws Exception {
    int firstPort = findFreePorts(4);
    String range = "JCCL_PORT_RANGE=" + firstPort + "-" + (firstPort + 3);
    UniqueId id = UniqueId.create();
    try (ServerSocket _ = new ServerSocket(firstPort + 1, 1, InetAddress.getLoopbackAddress())) {
      ThreadRanks.runThreads(
          3,
          rank -> {
            try (Communicator comm =
                Communicator.initRank(3, id, rank, LoopbackMachines.config(OVER_TCP + range))) {
              if (rank == 0) {
                assertInitFailsOnAllRanks(2, _ -> range, range);
                for (int port : new int[] {firstPort, firstPort + 2, firstPort + 3}) {
                  imitatePortScan(new InetSocketAddress(InetAddress.getLoopbackAddress(), port))
                      .forEach(ClusterInitTest::close);
                }
              }
              assertAllReduceWorks(comm);
            }
          });
    }
  }

  @Test
  void portScanNeitherBreaksNorJoinsInit() throws Exception {
    UniqueId id = UniqueId.create();
    List<Socket> unauthenticated =
        imitatePortScan(UniqueIdCodec.handle(id, Settings.of(Map.of())).addresses().getFirst());
    ThreadRanks.runThreads(
        3,
        rank ->
            ThreadRanks.thenClose(ClusterInitTest::assertAllReduceWorks)
                .run(Communicator.initRank(3, id, rank, LoopbackMachines.config(OVER_TCP))));
    unauthenticated.forEach(ClusterInitTest::close);
  }

  /**
   * Imitates a port scan of a listener that this test has started. One connection closes at once,
   * one sends nothing, and three send random bytes. Returns the four that are still open.
   */
  private static List<Socket> imitatePortScan(InetSocketAddress address) throws IOException {
    new Socket(address.getAddress(), address.getPort()).close();
    List<Socket> open = new ArrayList<>();
    for (int length : new int[] {0, 3, 108, 1000}) {
      byte[] noise = new byte[length];
      new SplittableRandom(length).nextBytes(noise);
      open.add(new Socket(address.getAddress(), address.getPort()));
      open.getLast().getOutputStream().write(noise);
    }
    return open;
  }

  private static void close(Socket socket) {
    try {
      socket.close();
    } catch (IOException e) {
      throw new AssertionError(e);
    }
  }

  @Test
  void wrongSecretIsReportedWithoutBeingPrinted() throws Exception {
    String address = "NCCL_COMM_ID=127.0.0.1:" + findFreePorts(1);
    try (ProcessRanks job =
        ProcessRanks.start(
            2,
            getClass(),
            "printInitFailure",
            rank -> List.of("env", address, "JCCL_SECRET=secret number " + rank))) {
      assertThat(job.awaitSuccess(1))
          .contains("rank 1 has another secret", "JCCL_SECRET")
          .doesNotContain("secret number");
    }
  }

  static void printInitFailure() {
    assertThatThrownBy(Communicator::fromEnvironment)
        .satisfies(e -> System.out.println(e.getMessage()));
  }

  @Test
  void everyProcessCreatesTheSameIdWhenCommIdIsSet() throws Exception {
    List<String> prefix =
        List.of("env", "NCCL_COMM_ID=localhost:" + findFreePorts(1), "NCCL_SHM_DISABLE=1");
    try (ProcessRanks job =
        ProcessRanks.start(2, getClass(), "initWithLocallyCreatedId", _ -> prefix)) {
      job.awaitSuccess(0);
      job.awaitSuccess(1);
    }
  }

  static void initWithLocallyCreatedId() throws Exception {
    int rank = Integer.parseInt(System.getenv("JCCL_RANK"));
    for (int repeat = 0; repeat < 3; repeat++) {
      ThreadRanks.thenClose(ClusterInitTest::assertAllReduceWorks)
          .run(Communicator.initRank(2, UniqueId.create(), rank));
    }
  }

  @Test
  void logNamesInterfaceTransportRingAndTrees() throws Exception {
    IntFunction<List<String>> prefix =
        rank ->
            List.of(
                "env",
                "NCCL_DEBUG=INFO",
                "NCCL_DEBUG_SUBSYS=ALL",
                "NCCL_ALGO=ring",
                "NCCL_HOSTID=h" + rank % 2);
    try (ProcessRanks job = ProcessRanks.start(3, getClass(), "assertAllReduceWorks", prefix)) {
      assertThat(job.awaitSuccess(0))
          .contains(
              "Bootstrap: Using lo:127.0.0.1",
              "NET/Socket : Using [0]lo:127.0.0.1",
              "Using network Socket",
              "nRanks 3 nNodes 2 localRanks 2 localRank 0",
              "Channel 00/01 : 0 2 1",
              "Trees [0] 1/-1/-1->0->-1 [1] ",
              "0[-1] -> 2[-1] via SHM/direct",
              "0[-1] -> 1[-1] [send] via NET/Socket/0",
              "AllReduce: 4 Bytes -> Algo RING",
              "chosen by NCCL_ALGO");
    }
  }

  @Test
  @Tag("slow")
  void manyMachinesUseFewSocketsEachAndLeakNoSocketsOrThreads() throws Exception {
    ProcessRanks.runSingleProcess(Map.of(), getClass(), "openAndCloseManyMachines");
  }

  static void openAndCloseManyMachines() throws Exception {
    int size = 256;
    List<Communicator> comms = Communicator.initAll(size, LoopbackMachines.config(OVER_TCP));
    ThreadRanks.runConcurrently(Thread.ofPlatform(), comms, ClusterInitTest::assertAllReduceWorks);
    // The all-reduce has eight doubling steps, each with another peer. A rank that stalls also
    // connects to the rank that it waits for.
    assertThat(socketCount()).isBetween(size * 8L, size * (1 + 4 * 8L));
    ThreadRanks.runConcurrently(Thread.ofPlatform(), comms, Communicator::close);
    assertThat(socketCount()).isLessThanOrEqualTo(1); // the JDK keeps one for closing sockets
    assertThat(Thread.getAllStackTraces().keySet())
        .map(Thread::getName)
        .noneMatch(name -> name.matches("jccl-(root|network|init).*"));
  }

  @Test
  void manyThreadsJoinByIdWithoutASocketForEachPair() {
    UniqueId id = UniqueId.create();
    ThreadRanks.runThreads(
        256,
        rank ->
            ThreadRanks.thenClose(ClusterInitTest::assertAllReduceWorks)
                .run(Communicator.initRank(256, id, rank, ThreadRanks.CONFIG)));
  }

  @Test
  @Tag("slow")
  void machineWithTooManyRanksIsTreatedAsSeveralMachines() {
    UniqueId id = UniqueId.create();
    ThreadRanks.runThreads(
        67,
        rank -> {
          try (Communicator comm =
              Communicator.initRank(
                  67, id, rank, LoopbackMachines.config(rank == 1 ? OVER_TCP : ""))) {
            assertThat(((CommunicatorImpl) comm).ranksOnEachMachine()).containsExactly(33, 1, 33);
            assertAllReduceWorks(comm);
          }
        });
  }

  private static long socketCount() throws IOException {
    try (Stream<Path> links = Files.list(Path.of("/proc/self/fd"))) {
      return links.filter(link -> ResourceUsageTest.linkTarget(link).startsWith("socket:")).count();
    }
  }
}
