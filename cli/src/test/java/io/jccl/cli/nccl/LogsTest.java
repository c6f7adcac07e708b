package io.jccl.cli.nccl;

import static io.jccl.cli.nccl.NcclTestInputs.each;
import static io.jccl.cli.nccl.NcclTestInputs.explain;
import static io.jccl.cli.nccl.NcclTestInputs.finding;
import static io.jccl.cli.nccl.NcclTestInputs.info;
import static io.jccl.cli.nccl.NcclTestInputs.init;
import static io.jccl.cli.nccl.NcclTestInputs.problemIds;
import static io.jccl.cli.nccl.NcclTestInputs.table;
import static io.jccl.cli.nccl.NcclTestInputs.warn;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.cli.explain.Finding;
import io.jccl.cli.explain.Line;
import io.jccl.cli.explain.RunSummary;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Tests the diagnosis of logs, in the wordings of NCCL 2.3 to 2.30. */
class LogsTest {
  private static final String SOCKETS =
      info("a", 0, "NET/IB : No device found.", "Using network Socket");
  private static final String VIA_IB = "Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/0";

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '"',
      textBlock =
          """
          shm-exhausted    | Call to posix_fallocate failed : No space left on device
          shm-exhausted    | Error while creating shared memory segment /dev/shm/nccl-x (size 64), error: No space left on device (28)
          other-warning    | Error while creating shared memory segment /dev/shm/nccl-x (size 64), error: Permission denied (13)
          shm-unreachable  | Error while attaching to shared memory segment /dev/shm/nccl-x (size 64)
          no-interface     | Bootstrap : no socket interface found
          no-interface     | NET/Socket : No usable listening interface found
          no-interface     | ncclSocketInit: connecting to address  with family 59936 is neither AF_INET(2) nor AF_INET6(10)
          other-warning    | NET/OFI Request 0x1 completed with error. RC: 5
          driver-mismatch  | Cuda failure 35 'CUDA driver version is insufficient for CUDA runtime version'
          driver-mismatch  | nvmlInit_v2() failed: Driver/library version mismatch
          version-mismatch | Mismatched NCCL version detected : rank 1 version 22005 rank 0 version 22105
          ib-timeout       | NET/IB : Got completion with error 12, opcode 1, len 0, vendor err 129
          ib-timeout       | NET/IB : Got completion from peer 10.0.0.2<1> with status=12 opcode=0 len=0 vendor err 129 (Recv)
          ib-timeout       | NET/IB: Got completion from peer 10.0.0.2<1> with status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_SEND(0)
          ib-error         | NET/IB : Got completion from peer 10.0.0.2<1> with error 4, opcode 12, len 12, vendor err 81
          ib-error         | NET/IB : mlx5_0:1 Got async event : port error
          memory-lock      | Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory
          ib-unreachable   | Call to ibv_modify_qp failed with error No such device
          duplicate-gpu    | Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 1000
          gpu-memory       | Cuda failure 2 'out of memory'
          p2p-disabled     | P2P is disabled between NVLINK connected GPUs 0 and 1.
          nvls-failed      | Failed to bind NVLink SHARP (NVLS) Multicast memory of size 2097152 : CUDA error 1
          deadlock         | io.jccl.MismatchException: ranks wait for each other: rank 0 waits in recv
          call-mismatch    | NET/Socket : peer 10.0.0.2<1> message truncated : receiving 64 bytes instead of 8
          connect-failed   | socketStartConnect: Connect to 10.0.0.2<1> failed : Software caused connection abort
          connect-failed   | socketPollConnect: connect returned Connection refused, exceeded error retry count (35)
          connect-failed   | socketPollConnect: Connect to 10.0.0.2<1> returned 113(No route to host) errno 115(Operation now in progress)
          connect-failed   | socketPollConnect poll() returned 1, no POLLOUT events
          no-network       | Error: network IB not found.
          no-network       | Failed to initialize any NET plugin
          p2p-refused      | Cuda failure 217 'peer access is not supported between these two devices'
          fabric-down      | Cuda failure 802 'system not yet initialized'
          peer-closed      | Net : Call to recv from 10.0.0.2<1> failed : Connection reset by peer
          peer-closed      | socketProgress: Connection closed by remote peer b<1>
          rank-failed      | rank 0: rank 1 (pid 5 on b) died, or exited without closing its communicator
          job-failed       | Cuda failure 'unspecified launch failure'
          """)
  void eachWarningHasItsFinding(String id, String message) {
    assertThat(problemIds(warn(message))).containsExactly(id);
    assertThat(finding(id, warn(message)).evidence()).map(Line::line).containsExactly(2L);
  }

  @Test
  void causeComesBeforeItsConsequences() {
    String log =
        warn("Failed to open libibverbs.so[.1]")
            + init("a", 0, 2, "START")
            + warn("Net : Connection closed by remote peer")
            + "a: Test NCCL failure common.cu:9 'unhandled system error'\n"
            + "Last error:\nError while creating shared memory segment /dev/shm/nccl-x (size 64)\n"
            + "rank 0: loss 0.5, no out of memory so far\n";
    assertThat(problemIds(log)).containsExactly("shm-exhausted", "peer-closed");
    assertThat(finding("shm-exhausted", log).toString())
        .contains("64 bytes", "1:8: Error", "--shm-size");
  }

  @Test
  void missingInterfaceCitesTheSetting() {
    String log =
        info("a", 0, "NCCL_SOCKET_IFNAME set by environment to eht0")
            + warn("Bootstrap : no socket interface found");
    assertThat(finding("no-interface", log).evidence().getLast().text()).endsWith("eht0");
  }

  @Test
  void socketsAreAFaultOnlyIfDataNeedsThem() {
    assertThat(
            List.of(
                info("a", 0, "Channel 00/0 : 1[0] -> 0[0] [receive] via NET/Socket/0"),
                info("a", 0, "comm 0x1 rank 0 nRanks 4 nNodes 2 localRanks 2 localRank 0 MNNVL 0"),
                info("a", 0, "Trees [0] 1/2/-1->0->-1"),
                info("a", 0, "NVLS Head  0:  0  8"),
                info("b", 1, "Using network Socket")))
        .allSatisfy(
            more -> assertThat(problemIds(SOCKETS + more)).containsExactly("socket-fallback"));
    assertThat(
            List.of(
                info("a", 0, "Trees [0] 1/-1/-1->0->-1", "NVLS Head  0:  0"),
                "a:10" + info("a", 1, "Using network Socket"),
                init("a", 0, 1, "COMPLETE")
                    + info("b", 0, "Using network Socket")
                    + init("b", 0, 2, "COMPLETE")))
        .allSatisfy(more -> assertThat(problemIds(SOCKETS + more)).isEmpty());
    String asked =
        info(
            "a",
            0,
            "NCCL_IB_DISABLE set by environment to 1.",
            "Ring 00 : 0 -> 1 [send] via NET/Socket/0");
    assertThat(finding("socket-fallback", asked).cause()).contains("setting");
  }

  @Test
  void networkProbeWarningsOnlyExplainAFallback() {
    String unopened =
        warn("Call to ibv_open_device failed") + warn("NET/IB : Unable to open device mlx5_0");
    String plugin = warn("NET/OFI aws-ofi-nccl initialization failed");
    String across = SOCKETS + info("b", 1, "Using network Socket");
    assertThat(problemIds(unopened + plugin + SOCKETS)).isEmpty();
    assertThat(finding("socket-fallback", unopened + across).cause()).contains("cannot be opened");
    assertThat(finding("socket-fallback", plugin + across).cause()).contains("plugin");
  }

  @Test
  void jcclsStandardError() {
    assertThat(problemIds("jccl: warning: rank 0, in barrier(), has waited 60 s"))
        .containsExactly("other-warning");
    assertThat(
            problemIds(
                "jccl: warning: a communicator failed; for its flight records, run: jccl explain"
                    + " x"))
        .containsExactly("rank-failed");
  }

  @Test
  void gpuDirectIsOffIfNoChannelHasIt() {
    assertThat(problemIds(info("a", 0, VIA_IB))).containsExactly("gpudirect-off");
    assertThat(problemIds(info("a", 0, VIA_IB, VIA_IB + "/GDRDMA"))).isEmpty();
    assertThat(
            problemIds(
                info(
                    "a",
                    0,
                    "Using network IB",
                    "NET/IB : GPU Direct RDMA Disabled for HCA 0 'mlx5_0'")))
        .isEmpty();
  }

  @Test
  void driverOfAnOlderMajorVersion() {
    String version = "NCCL version 2.21.5+cuda12.4\n";
    assertThat(problemIds(info("a", 0, "cudaDriverVersion 11080") + version))
        .containsExactly("driver-mismatch");
    assertThat(problemIds(info("a", 0, "cudaDriverVersion 12020") + version)).isEmpty();
  }

  @Test
  void ranksThatNeverFinishInit() {
    String begun = each(3, rank -> init("a", rank, 4, "START"));
    assertThat(finding("init-unfinished", begun).text())
        .contains("on ranks 0-2 of 4.", "rank 3 starting init");
    assertThat(finding("init-unfinished", begun + init("a", 0, 4, "COMPLETE")).text())
        .contains("on ranks 1, 2 of 4.");
    String old = each(2, rank -> info("a", rank, "Using network IB")) + init("a", 0, 2, "COMPLETE");
    assertThat(finding("init-unfinished", old).toString())
        .contains("error", "does not show it finishing on rank 1", "1:2: a:101");
  }

  @Test
  void ranksOfOtherMachinesAndInterleavedLinesAreNotBlamed() {
    String begun = each(2, rank -> init("a", rank, 4, "START"));
    assertThat(
            problemIds(begun + init("a", 0, 4, "COMPLETE").strip() + init("a", 1, 4, "COMPLETE")))
        .isEmpty();
    assertThat(problemIds(begun + init("a", 0, 4, "COMPLETE") + "0 busId 1000 - Init COMPLETE\n"))
        .isEmpty();
  }

  @Test
  void filesOfOneJobAreOneRun() {
    String[] ranks = {
      init("a", 0, 2, "START"), init("a", 1, 2, "START"), init("c", 0, 2, "COMPLETE")
    };
    assertThat(explain(ranks).runs()).map(RunSummary::ranks).containsExactly(2, 2);
    assertThat(finding("init-unfinished", ranks).text())
        .startsWith("Run 1: ")
        .contains("ranks 0, 1");

    String run = table(10, 20, 30, 32, 31);
    assertThat(explain(info("a", 1, "Using network IB"), run).runs())
        .singleElement()
        .extracting("log.network")
        .isEqualTo("IB");
    assertThat(explain(info("a", 9, "Using network IB"), run).runs()).hasSize(2);
  }

  @Test
  void linesAreNumberedAsGrepDoes() {
    String log = "first\r\r\n10%\r20%\r" + warn("NET/Socket : no interface found");
    assertThat(finding("no-interface", log).evidence()).map(Line::line).containsExactly(3L);
  }

  @Test
  void outputHasNoControlCharacters() {
    String evil = "\033]0;x\007\u009b2J\u202e";
    String log =
        info("a", 0, "Using network " + evil) + warn(evil) + table(1).replace("NVIDIA", evil);
    RunSummary run = explain(log).runs().getFirst();
    Finding finding = finding("other-warning", log);
    assertThat(List.of(run.title(), run.log().toString(), finding.evidence().toString()))
        .allSatisfy(text -> assertThat(text).contains("?2J?").matches("\\p{Print}*"));
  }
}
