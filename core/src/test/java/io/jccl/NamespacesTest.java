package io.jccl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.NamespaceHosts;
import io.jccl.testing.ProcessRanks;
import io.jccl.testing.ThreadRanks;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Tests jobs whose processes run on several hosts, each of which is a network namespace. */
@Tag("slow")
class NamespacesTest {
  private static final int COUNT = 2_000_000;
  private static final String IPV4_COMM_ID = "NCCL_COMM_ID=10.77.0.1:7000";

  /** Runs a job and returns each rank's output. {@code layout} has each rank's host, as a digit. */
  private static List<String> run(
      NamespaceHosts hosts, String layout, String method, String... settings) throws Exception {
    try (ProcessRanks job =
        ProcessRanks.start(
            layout.length(),
            NamespacesTest.class,
            method,
            rank -> {
              List<String> prefix = new ArrayList<>(hosts.commandPrefix(layout.charAt(rank) - '0'));
              prefix.addAll(List.of("env", "NCCL_SOCKET_IFNAME="));
              prefix.addAll(List.of(settings));
              return prefix;
            })) {
      List<String> printed = new ArrayList<>();
      for (int rank = 0; rank < layout.length(); rank++) {
        printed.add(job.awaitSuccess(rank));
      }
      return printed;
    }
  }

  static void sum(Communicator comm) {
    float[] data = new float[COUNT];
    Arrays.fill(data, 1);
    comm.allReduce(Buffer.of(data), Buffer.of(data), ReduceOp.SUM);
    assertThat(data).containsOnly(comm.size());
  }

  static void sumAfterSplitAndShrink(Communicator comm) {
    try (Communicator child = comm.split(0, 0);
        Communicator shrunk = child.shrink()) {
      sum(shrunk);
    }
  }

  static void checkAllOperations(Communicator comm) {
    AcrossMachinesTest.checkRandomCases(comm, false, 8, 100_000);
    SendRecvTest.checkAllTransfers(comm);
    InitTest.checkSplits(comm);
  }

  @Test
  void allOperationsWorkOnSlowAndDelayedLinks() throws Exception {
    try (NamespaceHosts hosts = new NamespaceHosts("-r 500 -d 500 3")) {
      run(hosts, "0120", "checkAllOperations", IPV4_COMM_ID);
    }
  }

  @Test
  void allReduceWorksOverIpv6() throws Exception {
    try (NamespaceHosts hosts = new NamespaceHosts("2")) {
      assertThat(
              run(
                  hosts,
                  "01",
                  "sum",
                  "NCCL_COMM_ID=[fd77::1]:7000",
                  "NCCL_SOCKET_FAMILY=AF_INET6",
                  "NCCL_DEBUG=INFO"))
          .allMatch(log -> log.contains("Bootstrap: Using eth0:fd77:"));
    }
  }

  @Test
  void networkBytesDoNotGrowWithRanksPerHostAndCompressionHalvesThem() throws Exception {
    try (NamespaceHosts hosts = new NamespaceHosts("2")) {
      long baselineBytes = bytesSent(hosts, "01", IPV4_COMM_ID);
      assertThat(baselineBytes).isBetween(4L * COUNT, 5L * COUNT);
      assertThat(bytesSent(hosts, "0101", IPV4_COMM_ID)).isLessThan(baselineBytes * 105 / 100);
      assertThat(bytesSent(hosts, "01", IPV4_COMM_ID, "JCCL_COMPRESSION=bf16"))
          .isLessThan(baselineBytes * 53 / 100);
    }
  }

  private static long bytesSent(NamespaceHosts hosts, String layout, String... settings)
      throws Exception {
    String readTxBytes = "awk '/eth0/ {print $10}' /proc/net/dev";
    long before = Long.parseLong(hosts.run(0, readTxBytes).strip());
    run(hosts, layout, "sum", settings);
    return Long.parseLong(hosts.run(0, readTxBytes).strip()) - before;
  }

  @Test
  void hostsNamedLocalhostWithUnusableInterfacesStillConnect() throws Exception {
    try (NamespaceHosts hosts = new NamespaceHosts("2")) {
      for (int host = 0; host < 2; host++) {
        hosts.run(host, "hostname localhost");
        // Both hosts get the same addresses, as they would with Docker. The interface ib0 has the
        // highest priority, but reaches no other host.
        addDeadEndInterface(hosts, host, "docker0", "172.17.0.1/16");
        addDeadEndInterface(hosts, host, "ib0", "10.99.0.1/24");
      }
      for (int extra = 1; extra < 4; extra++) {
        addDeadEndInterface(hosts, 0, "ib" + extra, "10.99." + extra + ".1/24");
      }
      assertThat(
              run(
                  hosts,
                  "01",
                  "sumAfterSplitAndShrink",
                  IPV4_COMM_ID,
                  "NCCL_HOSTID=same",
                  "NCCL_DEBUG=INFO"))
          .allMatch(log -> log.contains("nNodes 2") && log.contains("Bootstrap: Using eth0:"));
    }
  }

  @Test
  void rankTriesEveryAddressInAnIdFromAnotherHost(@TempDir Path folder) throws Exception {
    try (NamespaceHosts hosts = new NamespaceHosts("2")) {
      addDeadEndInterface(hosts, 0, "ib0", "10.99.0.1/24");
      run(hosts, "01", "initWithIdFromFile", "ID_FILE=" + folder.resolve("id"));
    }
  }

  /** Rank 0 creates the id, and passes it to rank 1 in a file. */
  static void initWithIdFromFile() throws Exception {
    int rank = Integer.parseInt(System.getenv("JCCL_RANK"));
    Path file = Path.of(System.getenv("ID_FILE"));
    if (rank == 0) {
      Files.move(Files.writeString(Path.of(file + ".new"), UniqueId.create().toString()), file);
    }
    while (!Files.exists(file)) {
      Thread.sleep(10);
    }
    try (Communicator comm =
        Communicator.initRank(2, UniqueId.parse(Files.readString(file)), rank)) {
      sum(comm);
    }
  }

  /** Adds an interface that is up but reaches no other host. */
  private static void addDeadEndInterface(
      NamespaceHosts hosts, int host, String name, String address) throws Exception {
    hosts.run(
        host,
        "set %s %s; ip link add $1 type veth peer name end$1; ip addr add $2 dev $1; ip link set $1 up; ip link set end$1 up"
            .formatted(name, address));
  }

  @Test
  void onlyTheMajorityRecoversFromAPartitionThatBreaksTcpConnections() throws Exception {
    try (NamespaceHosts hosts = new NamespaceHosts("2")) {
      for (int host = 0; host < 2; host++) {
        hosts.run(host, "echo 1 >/proc/sys/net/ipv4/tcp_retries2");
      }
      assertThat(run(hosts, "001", "shrinkAfterPartition", IPV4_COMM_ID))
          .satisfiesExactly(
              first -> assertThat(first).contains("2 ranks go on"),
              second -> assertThat(second).contains("2 ranks go on"),
              third -> assertThat(third).contains("cannot go on without ranks [0, 1]"));
    }
  }

  static void shrinkAfterPartition(Communicator world) throws Exception {
    UniqueId id = ThreadRanks.sharedId(world, 0);
    try (Communicator comm =
        Communicator.initRank(3, id, world.rank(), LoopbackMachines.config("JCCL_TIMEOUT=3"))) {
      comm.barrier();
      world.close();
      if (comm.rank() == 2) {
        Thread.sleep(300); // lets the other ranks leave the barrier
        new ProcessBuilder("ip", "link", "set", "eth0", "down").start().waitFor();
      }
      Throwable _ = catchThrowable(comm::barrier);
      try (Communicator shrunk = comm.shrink()) {
        IO.println(shrunk.size() + " ranks go on");
      } catch (JcclTimeoutException e) {
        IO.println(e.getMessage());
      }
    }
  }

  @Test
  void unreachableAddressesAreListedInTheFailure() throws Exception {
    try (NamespaceHosts hosts = new NamespaceHosts("2")) {
      addDeadEndInterface(hosts, 0, "lonely0", "10.90.0.1/24");
      addDeadEndInterface(hosts, 1, "lonely0", "10.91.0.1/24");

      assertThat(
              run(
                  hosts,
                  "01",
                  "printInitFailure",
                  IPV4_COMM_ID,
                  "NCCL_SOCKET_IFNAME=lonely",
                  "NCCL_SOCKET_RETRY_CNT=1"))
          .allMatch(text -> text.contains("cannot be reached from rank 1 at 10.90.0.1:"));
    }
  }

  static void printInitFailure() {
    ClusterInitTest.printInitFailure();
  }
}
