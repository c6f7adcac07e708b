package io.jccl;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.rdma.SoftRoceCounts;
import io.jccl.testing.Commands;
import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.ProcessRanks;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.function.Executable;

/**
 * Tests RDMA with the real libibverbs, on Linux's soft-RoCE. Each test boots an emulated virtual
 * machine, so only {@code make test-rdma} runs them. Its variable {@code PART} selects a test by
 * name.
 */
@Timeout(value = 20, unit = TimeUnit.MINUTES)
class SoftRoceSuite {
  /** This setting forbids the fallback to TCP, so a call that succeeds has used RDMA. */
  static final String RDMA = "NCCL_NET=IB ";

  @Test
  void twoRanks() throws Exception {
    runInGuest(SoftRoceSuite.class, "runTwoRankScenarios");
  }

  @Test
  void threeRanks() throws Exception {
    runInGuest(SoftRoceSuite.class, "runThreeRankScenarios");
  }

  @Test
  void failures() throws Exception {
    runInGuest(SoftRoceFailures.class, "runAllScenarios");
  }

  private static void runInGuest(Class<?> testClass, String method) throws Exception {
    List<String> guestPrefix =
        List.of(
            System.getProperty("jccl.root") + "/rdma/soft-roce-run",
            "env",
            "JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC");
    try (ProcessRanks job = ProcessRanks.start(1, testClass, method, _ -> guestPrefix)) {
      job.process(0).waitFor(); // the guest has a time-out of its own
      System.out.print(job.awaitSuccess(0));
    }
  }

  static void runTwoRankScenarios() throws Throwable {
    runCollectiveScenarios("ab");
    runScenario("memory", SoftRoceSuite::linkPinsAMegabyteAtEachEnd);
    runScenario("counts", SoftRoceCounts::kernelCountsOneRequestPerChunk);
  }

  static void runThreeRankScenarios() throws Throwable {
    runCollectiveScenarios("abc");
    String settings = RDMA + "NCCL_IB_QPS_PER_CONNECTION=2 NCCL_IB_SL=1 NCCL_IB_TC=96";
    runScenario(
        "local peers and two queue pairs",
        () ->
            LoopbackMachines.run(
                "aba", settings, c -> AcrossMachinesTest.checkRandomCases(c, false, 70_000)));
  }

  private static void runCollectiveScenarios(String layout) throws Throwable {
    runScenario(
        "collectives",
        () -> LoopbackMachines.run(layout, RDMA, AcrossMachinesTest::checkAllCollectives));
    runScenario(
        "transfers", () -> LoopbackMachines.run(layout, RDMA, SendRecvTest::checkAllTransfers));
    runScenario(
        "every type and op",
        () ->
            LoopbackMachines.run(
                layout, RDMA + "JCCL_DETERMINISTIC=1", CollectivesTest::checkEveryTypeAndOp));
    for (String algorithm : List.of("Ring", "Tree", "Doubling", "Halving,PAT", "Star,Pairwise")) {
      String settings = RDMA + "NCCL_BUFFSIZE=16384 NCCL_ALGO=" + algorithm;
      runScenario(
          algorithm,
          () ->
              LoopbackMachines.run(
                  layout, settings, c -> AcrossMachinesTest.checkRandomCases(c, false, 20_000)));
    }
  }

  private static void linkPinsAMegabyteAtEachEnd() throws Exception {
    List<Communicator> ranks = LoopbackMachines.open("ab", RDMA);
    long portKilobytes = pinnedKilobytes();
    ranks.get(0).send(Buffer.of(new int[1]), 1);
    ranks.get(1).recv(Buffer.of(new int[1]), 0);
    assertThat(portKilobytes / 2).isBetween(64L, 72L);
    assertThat((pinnedKilobytes() - portKilobytes) / 2).isBetween(1024L, 1032L);
    ranks.forEach(Communicator::close);
  }

  /**
   * Runs a scenario, and then asks the kernel whether it has leaked pinned memory, or any process
   * has leaked a memory region or a device context.
   */
  static void runScenario(String name, Executable body) throws Throwable {
    long start = System.nanoTime();
    body.execute();
    assertThat(pinnedKilobytes()).as("pinned after %s", name).isZero();
    assertThat(Commands.run(List.of("rdma", "resource", "show")))
        .as(name)
        .contains(" mr 0 ", " ctx 0");
    System.out.printf("%s: passed in %.0f s%n", name, (System.nanoTime() - start) / 1e9);
  }

  private static long pinnedKilobytes() throws Exception {
    return Files.readAllLines(Path.of("/proc/self/status")).stream()
        .filter(line -> line.startsWith("VmPin:"))
        .map(line -> Long.parseLong(line.replaceAll("\\D", "")))
        .findFirst()
        .orElseThrow();
  }
}
