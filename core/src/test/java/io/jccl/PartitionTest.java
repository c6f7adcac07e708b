package io.jccl;

import static io.jccl.ClusterInitTest.sumsToSize;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;
import static org.junit.jupiter.api.Assumptions.assumeFalse;

import io.jccl.testing.NamespaceHosts;
import io.jccl.testing.ProcessRanks;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Checks which ranks recover when ranks cannot reach each other. No rank has a time-out. */
class PartitionTest {
  private static final String RESET = "reject with tcp reset";
  private static final String NO_TIMEOUT = "JCCL_TIMEOUT=none";

  /**
   * Starts a job, and waits until all ranks are ready. {@code layout} has each rank's host, as a
   * digit. {@code extraPrefix} goes before each rank's command.
   */
  private static ProcessRanks start(NamespaceHosts hosts, String layout, String... words)
      throws Exception {
    return startAndAwait(
        ProcessRanks.start(
            layout.length(),
            PartitionTest.class,
            "recoverAtEndOfInput",
            rank -> {
              List<String> all = new ArrayList<>(hosts.on(layout.charAt(rank) - '0'));
              all.addAll(List.of("env", "NCCL_SOCKET_IFNAME=eth0", "NCCL_COMM_ID=10.77.0.1:7000"));
              all.add(NO_TIMEOUT);
              all.addAll(List.of(words));
              return all;
            }),
        layout.length());
  }

  private static ProcessRanks startAndAwait(ProcessRanks job, int size) throws Exception {
    try {
      for (int rank = 0; rank < size; rank++) {
        job.awaitOutput(rank, "ready");
      }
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
  static void recoverWhenTold(Communicator comm) {
    for (int i = 0; i < 20; i++) {
      sumsToSize(comm);
    }
    IO.println("ready");
    boolean leaves = IO.readln() != null;
    IO.println("failed: " + catchThrowable(() -> sumsToSize(comm)));
    if (!leaves) {
      goOn(comm);
    }
  }

  private static void goOn(Communicator failed) {
    try (Communicator rest = failed.shrink()) {
      sumsToSize(rest);
      IO.println(
          "went on as " + IntStream.range(0, rest.size()).mapToObj(rest::parentRank).toList());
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
      printed.add(job.succeeds(rank));
    }
    return printed;
  }

  /**
   * Applies an nftables verdict to all TCP packets, except resets, that the given hosts receive
   * from other hosts.
   */
  private static void raiseFirewall(NamespaceHosts hosts, String verdict, int... where)
      throws Exception {
    assumeFalse(hosts.run(0, "command -v nft || true").isBlank(), "needs nftables");
    for (int host : where) {
      hosts.run(
          host,
          "nft 'add table inet wall; add chain inet wall in { type filter hook input priority 0; };"
              + (" add rule inet wall in iifname eth0 tcp flags & rst == 0 " + verdict + "'"));
    }
  }

  private static void kill(ProcessRanks job, int rank) throws InterruptedException {
    job.process(rank).destroyForcibly().waitFor();
  }

  @Test
  void firewallThatResetsLetsOnlyTheMajorityGoOn() throws Exception {
    try (NamespaceHosts hosts = new NamespaceHosts("2");
        ProcessRanks job = start(hosts, "011")) {
      raiseFirewall(hosts, RESET, 0, 1);
      assertThat(finish(job, 0, 1, 2))
          .satisfiesExactly(
              alone -> assertThat(alone).contains("cannot go on without ranks [1, 2]"),
              first -> assertThat(first).contains("went on as [1, 2]"),
              second -> assertThat(second).contains("went on as [1, 2]"));
    }
  }

  /** The hosts share a kernel, so the late rank can see that the other processes have ended. */
  @Test
  void rankThatComesAfterTheOthersHaveEndedIsOut() throws Exception {
    try (NamespaceHosts hosts = new NamespaceHosts("2");
        ProcessRanks job = start(hosts, "011")) {
      raiseFirewall(hosts, RESET, 0, 1);
      assertThat(finish(job, 1, 2)).allMatch(text -> text.contains("went on as [1, 2]"));
      hosts.run(0, "nft flush ruleset");
      hosts.run(1, "nft flush ruleset");
      assertThat(finish(job, 0).getFirst()).contains("is out").doesNotContain("went on as");
    }
  }

  /** Each rank has a pid namespace of its own, as it would on a machine of its own. */
  @ParameterizedTest
  @CsvSource({"01, false, is out", "011, true, went on as [0]", "0111, false, 'went on as [0, 3]'"})
  void deathOnAnotherMachineNeedsAWitnessThere(String layout, boolean witnessLeaves, String outcome)
      throws Exception {
    try (NamespaceHosts hosts = new NamespaceHosts("2");
        ProcessRanks job =
            start(hosts, layout, "unshare", "--pid", "--kill-child", "--mount-proc")) {
      int last = layout.length() - 1;
      for (int rank = 1; rank < Math.max(last, 2); rank++) {
        job.process(rank).children().forEach(ProcessHandle::destroyForcibly);
        job.process(rank).waitFor();
      }
      if (last > 1) {
        try (PrintStream witness = new PrintStream(job.process(last).getOutputStream())) {
          witness.print(witnessLeaves ? "leave\n" : "");
        }
      }
      assertThat(finish(job, 0).getFirst()).contains(outcome);
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {2, 3})
  void lastRankOfOneKernelOutlivesTheOthersOverTcp(int size) throws Exception {
    try (ProcessRanks job =
        startAndAwait(
            ProcessRanks.start(
                size,
                PartitionTest.class,
                "recoverAtEndOfInput",
                rank -> List.of("env", NO_TIMEOUT, "NCCL_HOSTID=" + rank)),
            size)) {
      for (int rank = 0; rank < size - 1; rank++) {
        kill(job, rank);
      }
      assertThat(finish(job, size - 1).getFirst()).contains("went on as [" + (size - 1) + "]");
    }
  }

  /** Rank 1 is stopped for longer than it takes to detect that rank 2's machine is silent. */
  @Test
  void silentMachineIsFoundAndAStoppedRankIsNot() throws Exception {
    try (NamespaceHosts hosts = new NamespaceHosts("3");
        ProcessRanks job = start(hosts, "012")) {
      hosts.run(1, "kill -STOP " + job.process(1).pid());
      job.process(0).getOutputStream().close();
      Thread.sleep(12_000); // exceeds keep-alive's idle time, so rank 1 would be blamed first
      raiseFirewall(hosts, "drop", 2);
      job.awaitOutput(0, "RankFailedException: rank 2 (pid");
      hosts.run(1, "kill -CONT " + job.process(1).pid());
      assertThat(finish(job, 0, 1)).allMatch(text -> text.contains("went on as [0, 1]"));
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"lackDescriptorsBriefly", "lackDescriptorsPermanently"})
  void lackOfDescriptorsIsNamedAndTheJobGoesOn(String method) throws Exception {
    try (ProcessRanks job =
        ProcessRanks.start(
            3,
            PartitionTest.class,
            method,
            rank -> List.of("prlimit", "--nofile=256", "env", NO_TIMEOUT, "NCCL_HOSTID=" + rank))) {
      boolean briefly = method.endsWith("Briefly");
      assertThat(finish(job, 0, 2))
          .allMatch(text -> text.contains(briefly ? "went on as [0, 1, 2]" : "went on as [0, 2]"));
      assertThat(job.succeeds(1)).contains(briefly ? "went on as [0, 1, 2]" : "is out: cannot");
    }
  }

  static void lackDescriptorsBriefly(Communicator comm) throws Exception {
    for (InputStream file : failForLackOfDescriptors(comm)) {
      file.close();
    }
    goOn(comm);
  }

  static void lackDescriptorsForGood(Communicator comm) throws Exception {
    List<InputStream> files = failForLackOfDescriptors(comm);
    goOn(comm);
    for (InputStream file : files) {
      file.close();
    }
  }

  /**
   * Makes rank 1 use up its descriptors and then send to rank 2, which needs a new connection.
   * Returns the files that this rank holds open.
   */
  private static List<InputStream> failForLackOfDescriptors(Communicator comm) throws Exception {
    loadLibraryClasses();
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

  /**
   * Loads the library's classes in advance. Tests load them from a folder, which takes a descriptor
   * for each class, whereas a jar stays open.
   */
  private static void loadLibraryClasses() throws Exception {
    Path folder =
        Path.of(Communicator.class.getProtectionDomain().getCodeSource().getLocation().toURI());
    try (Stream<Path> files = Files.walk(folder.resolve("io"))) {
      for (Path file : files.filter(each -> each.toString().endsWith(".class")).toList()) {
        String name = folder.relativize(file).toString().replace(".class", "").replace('/', '.');
        if (!name.contains(".reduce.")) { // those classes may need the vector module
          Class.forName(name, false, Communicator.class.getClassLoader());
        }
      }
    }
  }
}
