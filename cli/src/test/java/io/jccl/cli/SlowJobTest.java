package io.jccl.cli;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.ReduceOp;
import io.jccl.cli.Jccl.Result;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Tests that {@code doctor} reports a slow link, and that {@code trace} reports a late rank. */
@Tag("slow")
class SlowJobTest {
  private static final int UNAVAILABLE = 77;

  /**
   * A script that runs its arguments on three simulated hosts with different clocks. The link from
   * host 0 to host 2 is slow.
   */
  private static final String CLUSTER =
      """
      bench/hosts on host0 tc -batch - <<END || exit 77
      qdisc add dev eth0 root handle 1: htb
      class add dev eth0 parent 1: classid 1:1 htb rate 40mbit quantum 60000
      filter add dev eth0 parent 1: protocol ip u32 match ip dst 10.77.0.3 flowid 1:1
      END
      unshare --time --fork true || exit 77
      export NCCL_SOCKET_IFNAME=eth0 NCCL_COMM_ID=10.77.0.1:7000 JCCL_SECRET=of-this-test JCCL_SIZE=3
      export CUDA_VISIBLE_DEVICES=
      for rank in 0 1 2; do
        JCCL_RANK=$rank bench/hosts on host$rank \\
          unshare --time --monotonic ${rank}000 --kill-child "$@" &
      done
      wait
      """;

  /** A script that runs its arguments twice on each of two hosts, whose second rail is slow. */
  private static final String RAILS =
      """
      for host in host0 host1; do
        bench/hosts on $host tc qdisc add dev rail1 root tbf rate 40mbit burst 32k latency 50ms || exit 77
      done
      export NCCL_SOCKET_IFNAME=rail NCCL_COMM_ID=10.77.0.1:7000 JCCL_SECRET=of-this-test JCCL_SIZE=4
      export CUDA_VISIBLE_DEVICES= NCCL_DEBUG=INFO
      for rank in 0 1 2 3; do JCCL_RANK=$rank bench/hosts on host$((rank / 2)) "$@" & done
      wait
      """;

  @TempDir Path folder;

  /** A training loop in which rank 1 is slow in every step. */
  static final class Training {
    public static void main(String[] arguments) throws InterruptedException {
      try (Communicator comm = Communicator.fromEnvironment()) {
        Buffer gradients = Buffer.of(new float[10_000]);
        for (int step = 0; step < 8; step++) {
          Thread.sleep(comm.rank() == 1 ? 150 : 0);
          comm.allReduce(gradients, gradients, ReduceOp.SUM);
        }
      }
    }
  }

  @Test
  void doctorNamesTheSlowLink() throws Exception {
    assertThat(onCluster(List.of(Jccl.COMMAND, "doctor")).out())
        .containsPattern("links +6 by TCP on eth0")
        .containsPattern(
            "warning +slow-link +rank 0 \\(host0\\) to rank 2 \\(host2\\) by TCP on eth0: 0.00\\d+ GB/s.*"
                + "\n +Fix: .*tc qdisc")
        .containsPattern("ok +all-reduce +correct across 3 ranks");
  }

  @Test
  void doctorAndTheLogNameEachLinksRail() throws Exception {
    Result result = onHosts("-R 2 2", RAILS, List.of(Jccl.COMMAND, "doctor"));
    assertThat(result.out())
        .containsPattern("slow-link +rank 1 \\(host0\\) to rank 3 \\(host1\\) by TCP on rail1");
    assertThat(result.err())
        .contains(
            "0[-1] -> 2[-1] [send] via NET/Socket/0 (rail0)",
            "1[-1] -> 3[-1] [send] via NET/Socket/1 (rail1)",
            "1[-1] -> 3[-1] [receive] via NET/Socket/1 (rail1)");
  }

  @Test
  void traceNamesTheLateRankDespiteTheClocksAndTheSlowLink() throws Exception {
    onCluster(training());
    assertThat(trace())
        .contains("collectives compared: 8", "The 3 clocks are aligned")
        .containsPattern("Straggler: rank 1 \\(pid \\d+ on host1\\)");
  }

  @Test
  void traceNamesTheLateRankOnOneMachine() throws Exception {
    ProcessBuilder job = Jccl.line("run -n 3");
    job.command().addAll(training());
    assertThat(Jccl.run(job).status()).isZero();
    assertThat(trace()).contains("Straggler: rank 1 ");
  }

  private List<String> training() {
    return List.of(
        "env",
        "JCCL_TRACE_DIR=" + folder,
        System.getProperty("java.home") + "/bin/java",
        "-XX:TieredStopAtLevel=1",
        "-cp",
        System.getProperty("java.class.path"),
        Training.class.getName());
  }

  private String trace() throws Exception {
    Path timeline = folder.resolve("timeline.json");
    Result result = Jccl.run(Jccl.command("trace", "" + folder, "-o", "" + timeline));
    assertThat(result.out()).as(result.err()).containsOnlyOnce("Straggler");
    assertThat(timeline).content().contains("\"name\":\"allReduce\"");
    return result.out();
  }

  private static Result onCluster(List<String> command) throws Exception {
    return onHosts("3", CLUSTER, command);
  }

  private static Result onHosts(String hosts, String script, List<String> command)
      throws Exception {
    List<String> words = new ArrayList<>(List.of(Jccl.ROOT + "/bench/hosts", "up"));
    words.addAll(List.of(hosts.split(" ")));
    words.addAll(List.of("sh", "-c", script, "sh"));
    words.addAll(command);
    Result result = Jccl.run(Jccl.command().command(words).directory(Jccl.ROOT.toFile()));
    assumeTrue(result.status() != UNAVAILABLE, result.err());
    return result;
  }
}
