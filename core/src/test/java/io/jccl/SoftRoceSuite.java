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
    inGuest(SoftRoceSuite.class, "runTwoRankScenarios");
  }

  @Test
  void threeRanks() throws Exception {
    inGuest(SoftRoceSuite.class, "runThreeRankScenarios");
  }

  @Test
  void failures() throws Exception {
    inGuest(SoftRoceFailures.class, "runAllScenarios");
  }

  private static void inGuest(Class<?> test, String method) throws Exception {
    List<String> guest =
        List.of(
            System.getProperty("jccl.root") + "/rdma/soft-roce-run",
            "env",
            "JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC");
    try (ProcessRanks job = ProcessRanks.start(1, test, method, _ -> guest)) {
      job.process(0).waitFor(); // the guest has a time-out of its own
      System.out.print(job.succeeds(0));
    }
  }

  static void collectivesOfTwo() throws Throwable {
    collectives("ab");
    scene("memory", SoftRoceSuite::linkPinsAMegabyteAtEachEnd);
    scene("counts", SoftRoceCounts::kernelCountsOneRequestPerChunk);
  }

  static void collectivesOfThree() throws Throwable {
    collectives("abc");
    String settings = RDMA + "NCCL_IB_QPS_PER_CONNECTION=2 NCCL_IB_SL=1 NCCL_IB_TC=96";
    scene(
        "local peers and two queue pairs",
        () ->
            LoopbackMachines.run(
                "aba", settings, c -> AcrossMachinesTest.trials(c, false, 70_000)));
  }

  private static void collectives(String layout) throws Throwable {
    scene("collectives", () -> LoopbackMachines.run(layout, RDMA, AcrossMachinesTest::everything));
    scene("transfers", () -> LoopbackMachines.run(layout, RDMA, SendRecvTest::everything));
    scene(
        "every type and op",
        () ->
            LoopbackMachines.run(
                layout, RDMA + "JCCL_DETERMINISTIC=1", CollectivesTest::everyTypeAndOp));
    for (String algorithm : List.of("Ring", "Tree", "Doubling", "Halving,PAT", "Star,Pairwise")) {
      String settings = RDMA + "NCCL_BUFFSIZE=16384 NCCL_ALGO=" + algorithm;
      scene(
          algorithm,
          () ->
              LoopbackMachines.run(
                  layout, settings, c -> AcrossMachinesTest.trials(c, false, 20_000)));
    }
  }

  private static void linkPinsAMegabyteAtEachEnd() throws Exception {
    List<Communicator> ranks = LoopbackMachines.open("ab", RDMA);
    long ofPorts = pinnedKilobytes();
    ranks.get(0).send(Buffer.of(new int[1]), 1);
    ranks.get(1).recv(Buffer.of(new int[1]), 0);
    assertThat(ofPorts / 2).isBetween(64L, 72L);
    assertThat((pinnedKilobytes() - ofPorts) / 2).isBetween(1024L, 1032L);
    ranks.forEach(Communicator::close);
  }

  /**
   * Runs a scenario, and then asks the kernel whether it has leaked pinned memory, or any process
   * has leaked a memory region or a device context.
   */
  static void scene(String name, Executable body) throws Throwable {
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
