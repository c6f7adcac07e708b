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
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests init over TCP on loopback: which connections may join, and how failures are reported. */
class ClusterInitTest {
  private static final String APART = "NCCL_SHM_DISABLE=1 ";

  /**
   * Returns the first of {@code count} consecutive free ports. They are below the ephemeral range,
   * so no outgoing connection takes them before the test does.
   */
  static int freePorts(int count) {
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

  static void sumsToSize(Communicator comm) {
    int[] one = {1};
    comm.allReduce(Buffer.of(one), Buffer.of(one), ReduceOp.SUM);
    assertThat(one).containsExactly(comm.size());
  }

  /** Asserts that init fails on every rank, with a message that contains all the given text. */
  private static void allFail(int size, IntFunction<String> settings, String... words) {
    UniqueId id = UniqueId.create();
    ThreadRanks.threads(
        size,
        rank ->
            assertThatThrownBy(
                    () ->
                        Communicator.initRank(
                            size, id, rank, LoopbackMachines.config(APART + settings.apply(rank))))
                .isInstanceOf(JcclException.class)
                .hasMessageContainingAll(words));
  }

  @ParameterizedTest
  @ValueSource(strings = {"NCCL_ALGO=Ring", "NCCL_BUFFSIZE=65536", "JCCL_DETERMINISTIC=1"})
  void settingOnOneRankOnlyIsNamedOnAll(String setting) {
    allFail(
        3, rank -> rank == 2 ? setting : "", setting.split("=", 2)[0], "rank 0 has", "rank 2 has");
  }

  @Test
  void unknownInterfaceOnOneRankIsNamedOnAll() {
    allFail(
        3,
        rank -> rank == 1 ? "NCCL_SOCKET_IFNAME=eth9" : "",
        "NCCL_SOCKET_IFNAME=eth9",
        "lo:127.0.0.1");
  }

  @Test
  void compressionAndDeterminismExcludeEachOther() {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> LoopbackMachines.open("ab", "JCCL_COMPRESSION=bf16 JCCL_DETERMINISTIC=1"))
        .withMessageContaining("not both");
  }

  @Test
  void timeOutNamesTheMissingRanks() {
    UniqueId id = UniqueId.create();
    ThreadRanks.threads(
        2,
        rank ->
            assertThatThrownBy(
                    () ->
                        Communicator.initRank(
                            4, id, 2 * rank, LoopbackMachines.config(APART + "JCCL_TIMEOUT=2")))
                .isInstanceOf(JcclTimeoutException.class)
                .hasMessageContaining("ranks [1, 3]"));
  }

  @Test
  void differentSizesAndRanksClaimedTwiceAreNamed() {
    for (String words : List.of("same size", "two callers claim rank 1")) {
      UniqueId id = UniqueId.create();
      boolean sizes = words.equals("same size");
      ThreadRanks.threads(
          2,
          i ->
              assertThatThrownBy(
                      () ->
                          Communicator.initRank(
                              sizes ? 2 + i : 3, id, sizes ? i : 1, LoopbackMachines.config(APART)))
                  .hasMessageContaining(words));
    }
  }

  @Test
  void portRangeSkipsWhatIsTakenAndIsNamedWhenItRunsOut() throws Exception {
    int low = freePorts(4);
    String range = "JCCL_PORT_RANGE=" + low + "-" + (low + 3);
    UniqueId id = UniqueId.create();
    try (ServerSocket _ = new ServerSocket(low + 1, 1, InetAddress.getLoopbackAddress())) {
      ThreadRanks.threads(
          3,
          rank -> {
            try (Communicator comm =
                Communicator.initRank(3, id, rank, LoopbackMachines.config(APART + range))) {
              if (rank == 0) {
                allFail(2, _ -> range, range);
                for (int port : new int[] {low, low + 2, low + 3}) {
                  scan(new InetSocketAddress(InetAddress.getLoopbackAddress(), port))
                      .forEach(ClusterInitTest::close);
                }
              }
              sumsToSize(comm);
            }
          });
    }
  }

  @Test
  void portScanNeitherBreaksNorJoinsInit() throws Exception {
    UniqueId id = UniqueId.create();
    List<Socket> strangers =
        scan(UniqueIdCodec.handle(id, Settings.of(Map.of())).addresses().getFirst());
    ThreadRanks.threads(
        3,
        rank ->
            ThreadRanks.closing(ClusterInitTest::sumsToSize)
                .run(Communicator.initRank(3, id, rank, LoopbackMachines.config(APART))));
    strangers.forEach(ClusterInitTest::close);
  }

  /**
   * Imitates a port scan of a listener that this test has started. One connection closes at once,
   * one sends nothing, and three send random bytes. Returns the four that are still open.
   */
  private static List<Socket> scan(InetSocketAddress address) throws IOException {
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
  void wrongSecretIsNamed() throws Exception {
    String address = "NCCL_COMM_ID=127.0.0.1:" + freePorts(1);
    try (ProcessRanks job =
        ProcessRanks.start(
            2,
            getClass(),
            "printInitFailure",
            rank -> List.of("env", address, "JCCL_SECRET=secret number " + rank))) {
      assertThat(job.succeeds(1))
          .contains("rank 1 has another secret", "JCCL_SECRET")
          .doesNotContain("secret number");
    }
  }

  static void printFailure() {
    assertThatThrownBy(Communicator::fromEnvironment)
        .satisfies(e -> System.out.println(e.getMessage()));
  }

  @Test
  void withCommIdEveryProcessMakesTheSameId() throws Exception {
    List<String> prefix =
        List.of("env", "NCCL_COMM_ID=localhost:" + freePorts(1), "NCCL_SHM_DISABLE=1");
    try (ProcessRanks job =
        ProcessRanks.start(2, getClass(), "initWithLocallyCreatedId", _ -> prefix)) {
      job.succeeds(0);
      job.succeeds(1);
    }
  }

  static void joinByOwnId() throws Exception {
    int rank = Integer.parseInt(System.getenv("JCCL_RANK"));
    for (int again = 0; again < 3; again++) {
      ThreadRanks.closing(ClusterInitTest::sumsToSize)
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
      assertThat(job.succeeds(0))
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
  void manyMachinesNeedFewSocketsEachAndLeaveNothingBehind() throws Exception {
    ProcessRanks.runAlone(Map.of(), getClass(), "openAndCloseManyMachines");
  }

  static void manyMachines() throws Exception {
    int size = 256;
    List<Communicator> comms = Communicator.initAll(size, LoopbackMachines.config(APART));
    ThreadRanks.each(Thread.ofPlatform(), comms, ClusterInitTest::sumsToSize);
    // The all-reduce has eight doubling steps, each with another peer. A rank that stalls also
    // connects to the rank that it waits for.
    assertThat(sockets()).isBetween(size * 8L, size * (1 + 4 * 8L));
    ThreadRanks.each(Thread.ofPlatform(), comms, Communicator::close);
    assertThat(sockets()).isLessThanOrEqualTo(1); // the JDK keeps one for closing sockets
    assertThat(Thread.getAllStackTraces().keySet())
        .map(Thread::getName)
        .noneMatch(name -> name.matches("jccl-(root|network|init).*"));
  }

  @Test
  void manyThreadsJoinByIdWithoutASocketForEachPair() {
    UniqueId id = UniqueId.create();
    ThreadRanks.threads(
        256,
        rank ->
            ThreadRanks.closing(ClusterInitTest::sumsToSize)
                .run(Communicator.initRank(256, id, rank, ThreadRanks.CONFIG)));
  }

  @Test
  void crowdedMachineActsAsSeveral() {
    UniqueId id = UniqueId.create();
    ThreadRanks.threads(
        67,
        rank -> {
          try (Communicator comm =
              Communicator.initRank(
                  67, id, rank, LoopbackMachines.config(rank == 1 ? APART : ""))) {
            assertThat(((CommunicatorImpl) comm).ranksOnEachMachine()).containsExactly(33, 1, 33);
            sumsToSize(comm);
          }
        });
  }

  private static long sockets() throws IOException {
    try (Stream<Path> links = Files.list(Path.of("/proc/self/fd"))) {
      return links.filter(link -> ResourceUsageTest.target(link).startsWith("socket:")).count();
    }
  }
}
