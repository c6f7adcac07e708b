package io.jccl;

import static io.jccl.ClusterInitTest.assertAllReduceWorks;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;
import static org.junit.jupiter.api.Assumptions.assumeFalse;

import io.jccl.testing.LibraryClasses;
import io.jccl.testing.NamespaceHosts;
import io.jccl.testing.ProcessRanks;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.PrintStream;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Checks which ranks recover when ranks cannot reach each other. No rank has a time-out. */
@Tag("slow")
class PartitionTest {
  private static final String REJECT_WITH_RESET = "tcp flags & rst == 0 reject with tcp reset";
  private static final String DROP = "meta l4proto tcp drop";
  private static final String NO_TIMEOUT = "JCCL_TIMEOUT=none";

  /**
   * Starts a job, and waits until all ranks are ready. {@code layout} has each rank's host, as a
   * digit. {@code extraPrefix} goes before each rank's command.
   */
  private static ProcessRanks start(
      NamespaceHosts hosts, String layout, String method, String... extraPrefix) throws Exception {
    return awaitReady(
        ProcessRanks.start(
            layout.length(),
            PartitionTest.class,
            method,
            rank -> {
              List<String> prefix = new ArrayList<>(hosts.commandPrefix(layout.charAt(rank) - '0'));
              prefix.addAll(
                  List.of("env", "NCCL_SOCKET_IFNAME=eth0", "NCCL_COMM_ID=10.77.0.1:7000"));
              prefix.add(NO_TIMEOUT);
              prefix.addAll(List.of(extraPrefix));
              return prefix;
            }));
  }

  private static ProcessRanks start(NamespaceHosts hosts, String layout) throws Exception {
    return start(hosts, layout, "recoverAtEndOfInput");
  }

  private static ProcessRanks awaitReady(ProcessRanks job) throws Exception {
    try {
      job.awaitOutputOfAll("ready");
      return job;
    } catch (Exception | AssertionError e) {
      job.close();
      throw e;
    }
  }

  /**
   * Waits on standard input, and then makes a call that is expected to fail. If the input has
   * ended, the rank shrinks. If it has read a line instead, it only closes.
   */
  static void recoverAtEndOfInput(Communicator comm) {
    for (int i = 0; i < 20; i++) {
      assertAllReduceWorks(comm);
    }
    IO.println("ready");
    boolean skipsShrink = IO.readln() != null;
    IO.println("failed: " + catchThrowable(() -> assertAllReduceWorks(comm)));
    if (!skipsShrink) {
      shrinkAndPrintOutcome(comm);
    }
  }

  private static void shrinkAndPrintOutcome(Communicator failed) {
    try (Communicator shrunk = failed.shrink()) {
      assertAllReduceWorks(shrunk);
      IO.println(
          "went on as " + IntStream.range(0, shrunk.size()).mapToObj(shrunk::parentRank).toList());
    } catch (JcclException e) {
      IO.println("is out: " + e.getMessage());
    }
  }

  /** Closes the input of the given ranks, waits for them to exit, and returns their output. */
  private static List<String> finish(ProcessRanks job, int... ranks) throws Exception {
    for (int rank : ranks) {
      job.process(rank).getOutputStream().close();
    }
    List<String> printed = new ArrayList<>();
    for (int rank : ranks) {
      printed.add(job.awaitSuccess(rank));
    }
    return printed;
  }

  /** Applies an nftables rule to the packets that the given hosts receive from other hosts. */
  private static void addFirewallRule(NamespaceHosts hosts, String rule, int... hostNumbers)
      throws Exception {
    assumeFalse(hosts.run(0, "command -v nft || true").isBlank(), "needs nftables");
    for (int host : hostNumbers) {
      hosts.run(
          host,
          "nft 'add table inet wall; add chain inet wall in { type filter hook input priority 0; };"
              + (" add rule inet wall in iifname eth0 " + rule + "'"));
    }
  }

  private static void kill(ProcessRanks job, int rank) throws InterruptedException {
    job.process(rank).destroyForcibly().waitFor();
  }

  @Test
  void onlyTheMajorityRecoversWhenAFirewallResetsConnections() throws Exception {
    try (NamespaceHosts hosts = new NamespaceHosts("2");
        ProcessRanks job = start(hosts, "011")) {
      addFirewallRule(hosts, REJECT_WITH_RESET, 0, 1);
      assertThat(finish(job, 0, 1, 2))
          .satisfiesExactly(
              alone -> assertThat(alone).contains("cannot go on without ranks [1, 2]"),
              first -> assertThat(first).contains("went on as [1, 2]"),
              second -> assertThat(second).contains("went on as [1, 2]"));
    }
  }

  /** The hosts share a kernel, so the late rank can see that the other processes have ended. */
  @Test
  void rankThatShrinksAfterTheMajorityHasRecoveredAndExitedIsExcluded() throws Exception {
    try (NamespaceHosts hosts = new NamespaceHosts("2");
        ProcessRanks job = start(hosts, "011")) {
      addFirewallRule(hosts, REJECT_WITH_RESET, 0, 1);
      assertThat(finish(job, 1, 2)).allMatch(text -> text.contains("went on as [1, 2]"));
      hosts.run(0, "nft flush ruleset");
      hosts.run(1, "nft flush ruleset");
      assertThat(finish(job, 0).getFirst()).contains("is out").doesNotContain("went on as");
    }
  }

  /** Each rank has a pid namespace of its own, as it would on a machine of its own. */
  @ParameterizedTest
  @CsvSource({"01, false, is out", "011, true, went on as [0]", "0111, false, 'went on as [0, 3]'"})
  void deathOnAnotherMachineCountsOnlyIfALocalPeerConfirmsIt(
      String layout, boolean localPeerCloses, String outcome) throws Exception {
    try (NamespaceHosts hosts = new NamespaceHosts("2");
        ProcessRanks job =
            start(
                hosts,
                layout,
                "recoverAtEndOfInput",
                "unshare",
                "--pid",
                "--kill-child",
                "--mount-proc")) {
      int last = layout.length() - 1;
      for (int rank = 1; rank < Math.max(last, 2); rank++) {
        job.process(rank).children().forEach(ProcessHandle::destroyForcibly);
        job.process(rank).waitFor();
      }
      if (last > 1) {
        try (PrintStream localPeerInput = new PrintStream(job.process(last).getOutputStream())) {
          localPeerInput.print(localPeerCloses ? "leave\n" : "");
        }
      }
      assertThat(finish(job, 0).getFirst()).contains(outcome);
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {2, 3})
  void lastRankRecoversAloneWhenItsKilledTcpPeersShareItsKernel(int size) throws Exception {
    try (ProcessRanks job =
        awaitReady(
            ProcessRanks.start(
                size,
                PartitionTest.class,
                "recoverAtEndOfInput",
                rank -> List.of("env", NO_TIMEOUT, "NCCL_HOSTID=" + rank)))) {
      for (int rank = 0; rank < size - 1; rank++) {
        kill(job, rank);
      }
      assertThat(finish(job, size - 1).getFirst()).contains("went on as [" + (size - 1) + "]");
    }
  }

  /**
   * Rank 1 is stopped for longer than it takes to detect that rank 2's machine is silent. That
   * machine can still send, so its own report may be the first to reach rank 0.
   */
  @Test
  void silentMachineIsDeclaredFailedButAStoppedRankIsNot() throws Exception {
    try (NamespaceHosts hosts = new NamespaceHosts("3");
        ProcessRanks job = start(hosts, "012")) {
      hosts.run(1, "kill -STOP " + job.process(1).pid());
      job.process(0).getOutputStream().close();
      Thread.sleep(12_000); // exceeds keep-alive's idle time, so rank 1 would be blamed first
      addFirewallRule(hosts, DROP, 2);
      assertThat(job.awaitOutput(0, "failed: ")).contains("RankFailedException: rank 2 (pid");
      job.process(2).getOutputStream().close();
      assertThat(job.awaitOutput(2, "failed: "))
          .contains("RankFailedException: rank 2 (pid", ") is cut off:");
      hosts.run(1, "kill -CONT " + job.process(1).pid());
      assertThat(finish(job, 0, 1)).allMatch(text -> text.contains("went on as [0, 1]"));
    }
  }

  /**
   * The last rank cannot connect to rank 1, because its host drops the packets from the given
   * addresses. It is at fault if it hears neither of two other machines.
   */
  @ParameterizedTest
  @CsvSource({"012, 10.77.0.0/24, 2", "012, 10.77.0.2, 1", "001, 10.77.0.0/24, 1"})
  void rankThatHearsNoOtherMachineIsBlamedInsteadOfItsPeer(
      String layout, String droppedSources, int culprit) throws Exception {
    try (NamespaceHosts hosts = new NamespaceHosts("3");
        ProcessRanks job = start(hosts, layout, "sendAtEndOfInput", "NCCL_SOCKET_RETRY_CNT=0")) {
      addFirewallRule(hosts, "ip saddr " + droppedSources + " " + DROP, layout.charAt(2) - '0');
      job.process(2).getOutputStream().close();
      job.awaitOutput(2, "at fault: ");
      assertThat(finish(job, 0, 2)).allMatch(text -> text.contains("at fault: [" + culprit + "]"));
    }
  }

  /** Waits on standard input. Rank 2 then sends to rank 1, which needs a new connection. */
  static void sendAtEndOfInput(Communicator comm) {
    assertAllReduceWorks(comm);
    IO.println("ready");
    var _ = IO.readln();
    try {
      if (comm.rank() == 2) {
        comm.send(Buffer.of(new int[1]), 1);
      }
      comm.barrier();
    } catch (RankFailedException e) {
      IO.println("at fault: " + e.ranks());
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"lackDescriptorsBriefly", "lackDescriptorsPermanently"})
  void descriptorShortageIsReportedAndTheJobRecovers(String method) throws Exception {
    try (ProcessRanks job =
        ProcessRanks.start(
            3,
            PartitionTest.class,
            method,
            rank -> List.of("prlimit", "--nofile=256", "env", NO_TIMEOUT, "NCCL_HOSTID=" + rank))) {
      boolean briefly = method.endsWith("Briefly");
      assertThat(finish(job, 0, 2))
          .allMatch(text -> text.contains(briefly ? "went on as [0, 1, 2]" : "went on as [0, 2]"));
      assertThat(job.awaitSuccess(1)).contains(briefly ? "went on as [0, 1, 2]" : "is out: cannot");
    }
  }

  static void lackDescriptorsBriefly(Communicator comm) throws Exception {
    for (InputStream file : failForLackOfDescriptors(comm)) {
      file.close();
    }
    shrinkAndPrintOutcome(comm);
  }

  static void lackDescriptorsPermanently(Communicator comm) throws Exception {
    List<InputStream> files = failForLackOfDescriptors(comm);
    shrinkAndPrintOutcome(comm);
    for (InputStream file : files) {
      file.close();
    }
  }

  /**
   * Makes rank 1 use up its descriptors and then send to rank 2, which needs a new connection.
   * Returns the files that this rank holds open.
   */
  private static List<InputStream> failForLackOfDescriptors(Communicator comm) throws Exception {
    LibraryClasses.load();
    comm.barrier();
    List<InputStream> files = new ArrayList<>();
    try {
      while (comm.rank() == 1) {
        files.add(new FileInputStream("/dev/null"));
      }
    } catch (IOException e) {
      assertThat(files).isNotEmpty();
    }
    Buffer data = Buffer.of(new int[1]);
    assertThatThrownBy(
            () -> {
              if (comm.rank() == 1) {
                comm.send(data, 2);
              }
              comm.recv(data, comm.rank() == 1 ? 2 : 1);
            })
        .hasMessageContaining("ulimit -n");
    return files;
  }
}
