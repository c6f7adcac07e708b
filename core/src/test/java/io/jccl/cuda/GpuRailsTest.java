package io.jccl.cuda;

import static io.jccl.ReduceOp.SUM;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowableOfType;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.CudaDevice;
import io.jccl.DataType;
import io.jccl.RankFailedException;
import io.jccl.UniqueId;
import io.jccl.testing.NamespaceHosts;
import io.jccl.testing.ProcessRanks;
import io.jccl.testing.ThreadRanks;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.MethodOrderer;
import org.junit.jupiter.api.Order;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestMethodOrder;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Tests emulated GPUs on machines that are network namespaces. Each GPU has a rail, which is a link
 * of limited rate, and there is no path between rails.
 */
@ExtendWith(NeedsGpu.class)
@Tag("slow")
@Timeout(240)
@TestMethodOrder(MethodOrderer.OrderAnnotation.class)
class GpuRailsTest {
  private static final int BYTES = 8 << 20;

  /** Makes eth0 a slow management interface, which then carries only the control connections. */
  private static final String TOPOLOGY =
      """
      <system><cpu numaid="0"><nic><net name="eth0" speed="1000"/></nic></cpu></system>
      """;

  @TempDir static Path folder;
  @AutoClose private static NamespaceHosts cutHosts;
  @AutoClose private static ProcessRanks cutGpuJob;
  @AutoClose private static ProcessRanks cutHostJob;

  /** Cuts a rail under two jobs. TCP takes over 30 s to notice, while the other tests run. */
  @BeforeAll
  static void cutARail() throws Exception {
    assumeTrue(NeedsGpu.isEmulated(), "only the emulator has so many GPUs");
    Files.writeString(folder.resolve("topology.xml"), TOPOLOGY);
    cutHosts = new NamespaceHosts("-r 50 -R 2 2");
    cutGpuJob = start(cutHosts, "0011", 2, "callUntilFailureAndShrink");
    cutGpuJob.awaitOutputOfAll("running");
    cutHostJob = start(cutHosts, "01", 2, "sumOnHostUntilFailure");
    cutHostJob.awaitOutputOfAll("running");
    cutHosts.run(NamespaceHosts.SWITCH, "ip link set port1-1 nomaster");
  }

  /** Starts a process for each digit of the layout, which names its host. */
  private static ProcessRanks start(NamespaceHosts hosts, String layout, int gpus, String method)
      throws IOException {
    List<String> settings =
        List.of(
            "env",
            "NCCL_SOCKET_IFNAME=eth,rail",
            "NCCL_TOPO_FILE=" + folder.resolve("topology.xml"),
            "NCCL_COMM_ID=10.77.0.1:7000",
            "EMULATOR_DEVICES=" + gpus);
    return ProcessRanks.start(
        layout.length(),
        GpuRailsTest.class,
        method,
        process ->
            Stream.concat(
                    hosts.commandPrefix(layout.charAt(process) - '0').stream(), settings.stream())
                .toList());
  }

  @ParameterizedTest
  @CsvSource({"01, 8", "0123, 4"})
  void valuesAreRightAndEachRailCarriesItsShare(String layout, int rails) throws Exception {
    try (NamespaceHosts hosts = new NamespaceHosts("-r 200 -R " + rails + " " + layout.length());
        ProcessRanks job = start(hosts, layout, rails, "runMachine")) {
      for (int machine = 0; machine < layout.length(); machine++) {
        assertThat(job.awaitSuccess(machine)).doesNotContain("on its rail");
      }
    }
  }

  /** Runs one machine's ranks as threads, to save starting 16 JVMs. */
  static void runMachine(Communicator processes) {
    int machines = processes.size();
    UniqueId id = ThreadRanks.sharedId(processes, 0);
    int rails = NcclInterop.deviceCount();
    ThreadRanks.runThreads(
        rails,
        gpu -> {
          Config config = HostComparison.config(gpu, "NCCL_ALGO=allreduce:ring");
          int rank = processes.rank() * rails + gpu;
          try (Communicator comm = Communicator.initRank(machines * rails, id, rank, config);
              HostComparison comparison = new HostComparison(comm, CudaDevice.of(gpu))) {
            comparison.everything(1001);
            checkAllReduceBytes(comm, comm.allocate(DataType.INT32, BYTES / Integer.BYTES), rails);
            checkAllReduceBytes(comm, Buffer.of(new int[BYTES / Integer.BYTES]), rails);
            checkSendBytes(comm, rails);
          }
        });
  }

  private static void checkAllReduceBytes(Communicator comm, Buffer data, int rails)
      throws IOException {
    int machines = comm.size() / rails;
    int[] values = IntStream.range(0, BYTES / Integer.BYTES).map(i -> i + comm.rank()).toArray();
    Buffer.of(values).copyTo(data);
    List<Long> sent = bytesByRail(comm, rails, () -> comm.allReduce(data, data, SUM));
    long planned = 2L * (machines - 1) * BYTES / machines / rails;
    assertThat(sent).allSatisfy(bytes -> assertThat(bytes).isBetween(planned, planned * 11 / 10));
    data.copyTo(Buffer.of(values));
    int sumOfRanks = comm.size() * (comm.size() - 1) / 2;
    assertThat(
            IntStream.range(0, values.length)
                .filter(i -> values[i] != i * comm.size() + sumOfRanks)
                .findFirst())
        .isEmpty();
  }

  /** Has rank 0 send to the last rank, whose rail is the last. */
  private static void checkSendBytes(Communicator comm, int rails) throws IOException {
    Buffer data = comm.allocate(DataType.INT8, BYTES / 8);
    int last = comm.size() - 1;
    Runnable transfer =
        () -> {
          if (comm.rank() == 0) {
            comm.send(data, last);
          } else if (comm.rank() == last) {
            comm.recv(data, 0);
          }
        };
    List<Long> sent = bytesByRail(comm, rails, transfer);
    if (comm.rank() == 0) {
      assertThat(sent.getLast()).isGreaterThan(data.count());
      assertThat(sent.subList(0, rails - 1)).allMatch(bytes -> bytes < data.count() / 10);
    }
  }

  /** Returns what this machine sends on each rail during some calls, with TCP's own overhead. */
  private static List<Long> bytesByRail(Communicator comm, int rails, Runnable calls)
      throws IOException {
    comm.barrier();
    List<Long> before = sentSoFar(rails);
    comm.barrier();
    calls.run();
    comm.barrier();
    List<Long> after = sentSoFar(rails);
    return IntStream.range(0, rails).mapToObj(rail -> after.get(rail) - before.get(rail)).toList();
  }

  private static List<Long> sentSoFar(int rails) throws IOException {
    List<Long> sent = new ArrayList<>();
    for (int rail = 0; rail < rails; rail++) {
      Path counter = Path.of("/sys/class/net/rail" + rail + "/statistics/tx_bytes");
      sent.add(Long.parseLong(Files.readString(counter).strip()));
    }
    return sent;
  }

  @Test
  void killedRankIsNamedAndTheOthersContinue() throws Exception {
    try (NamespaceHosts hosts = new NamespaceHosts("-r 200 -R 2 2");
        ProcessRanks job = start(hosts, "0011", 2, "callUntilFailureAndShrink")) {
      job.awaitOutputOfAll("running");
      job.process(3).destroyForcibly();
      for (int rank = 0; rank < 3; rank++) {
        assertThat(job.awaitSuccess(rank)).contains("blames [3]: rank 3", "3 ranks continue");
      }
    }
  }

  @Test
  @Order(Integer.MAX_VALUE)
  void cutRailIsNamedAndAllRanksContinueWithoutIt() throws Exception {
    List<String> printed = new ArrayList<>();
    for (int rank = 0; rank < 4; rank++) {
      printed.add(cutGpuJob.awaitSuccess(rank));
    }
    assertThat(printed)
        .allSatisfy(text -> assertThat(text).contains(" on rail1:10.78.1.", "4 ranks continue"))
        .anyMatch(text -> text.contains("cannot be reached on its rail, at 10.78.1."));
  }

  @Test
  @Order(Integer.MAX_VALUE)
  void cutRailIsNamedWhileBothEndsHaveUnacknowledgedData() throws Exception {
    assertThat(cutHostJob.awaitSuccess(0))
        .as("either end may notice first, and tells the other")
        .containsAnyOf(
            "on host1) does not answer rank 0 on rail1:10.78.1.1:",
            "on host0) does not answer rank 1 on rail1:10.78.1.2:");
  }

  /** With one rank on a machine, the second channel uses the second rail. */
  static void sumOnHostUntilFailure(Communicator comm) {
    Buffer data = comm.allocate(DataType.INT8, 2 << 20);
    printFailureOf(() -> comm.allReduce(data, data, SUM), comm);
  }

  private static void printFailureOf(Runnable calls, Communicator comm) {
    calls.run();
    comm.barrier();
    IO.println("running");
    RankFailedException failure =
        catchThrowableOfType(
            RankFailedException.class,
            () -> {
              while (true) {
                calls.run();
              }
            });
    IO.println("blames " + failure.ranks() + ": " + failure.getMessage());
  }

  static void callUntilFailureAndShrink() {
    try (Communicator comm = GpuProcesses.join("")) {
      Buffer data = comm.allocate(DataType.INT32, 1 << 18);
      Buffer other = comm.allocate(DataType.INT32, 1 << 18);
      printFailureOf(
          () -> {
            comm.allReduce(data, data, SUM);
            comm.allToAll(data, other);
          },
          comm);
      try (Communicator rest = comm.shrink();
          HostComparison comparison = new HostComparison(rest, GpuProcesses.device())) {
        comparison.compare("allToAll", (on, b) -> on.allToAll(b.apply(1200), b.apply(1200)));
        IO.println(rest.size() + " ranks continue");
      }
    }
  }
}
