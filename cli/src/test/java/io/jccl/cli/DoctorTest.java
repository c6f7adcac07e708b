package io.jccl.cli;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.jccl.cli.Jccl.Result;
import io.jccl.cuda.driver.Nvrtc;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Tests {@code jccl doctor} in real processes. */
class DoctorTest {
  private static final Path EMULATOR = Jccl.ROOT.resolve("emulator/target");

  @TempDir Path folder;

  @Test
  void eachProblemHasAFixAndTheOtherChecksStillRun() throws Exception {
    Result result =
        run(
            "doctor",
            "NCCL_DEBUG=loud",
            "JCCL_NVTX=yes",
            "NCCL_SOCKET_IFNAME=eth9",
            "JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1");
    assertThat(result.status()).isEqualTo(1);
    assertThat(result.out())
        .containsPattern("warning +settings +NCCL_DEBUG=loud .*Using NCCL_DEBUG=NONE\n +Fix: ")
        .containsPattern("error +settings +JCCL_NVTX=yes is not understood.*\n +Fix: ")
        .containsPattern("error +interfaces .*eth9.*lo:127.0.0.1.*\n +Fix: ")
        .containsPattern("warning +java +the optimising compiler is off.*\n +Fix: ")
        .containsPattern("ok +all-reduce +correct across 2 threads, on host memory");
  }

  @Test
  void measuresEveryLinkOfAJobAndWritesNoTraceFiles() throws Exception {
    Result result =
        run(
            "run -n 2 " + Jccl.COMMAND + " doctor --json",
            "NCCL_DEBUG=INFO",
            "JCCL_TRACE_DIR=" + folder,
            "CUDA_VISIBLE_DEVICES=");
    assertThat(result.status()).as(result.out() + result.err()).isZero();
    JsonObject report = JsonParser.parseString(result.out()).getAsJsonObject();
    assertThat(report.getAsJsonArray("links"))
        .hasSize(2)
        .allMatch(link -> link.toString().contains("\"path\":\"shared memory\""))
        .allMatch(link -> link.getAsJsonObject().get("gigabytesPerSecond").getAsDouble() > 0);
    assertThat(report.getAsJsonArray("checks").asList().getLast())
        .hasToString(
            "{\"id\":\"all-reduce\",\"status\":\"ok\",\"text\":\"correct across 2 ranks, on host"
                + " memory\",\"fix\":null,\"ranks\":[0,1]}");
    assertThat(folder).isEmptyDirectory();
  }

  @Test
  void reportsAMissingRankAlongWithTheLocalChecks() throws Exception {
    String job = "JCCL_JOB=" + folder.getFileName();
    Result result = run("doctor", "JCCL_RANK=0", "JCCL_SIZE=2", job, "JCCL_TIMEOUT=0.5");
    assertThat(result.status()).isEqualTo(1);
    assertThat(result.out())
        .containsPattern("error +job .*for rank 1.*\n +Fix: ")
        .containsPattern("ok +shared-memory");
  }

  @Test
  void listsAndTestsGpus() throws Exception {
    Result result = onEmulator("doctor", "EMULATOR_DEVICES=2");
    assertThat(result.status()).as(result.out()).isZero();
    assertThat(result.out())
        .containsPattern("ok +driver +supports CUDA up to 12.8")
        .containsPattern("ok +nvrtc +12.8 in .*/libnvrtc.so.12")
        .containsPattern("ok +gpus +GPU 1: .+ at [0-9a-fA-F:.]+\n")
        .containsPattern("ok +peer-access")
        .containsPattern("ok +all-reduce +correct across 2 threads, on a GPU each")
        .doesNotContain("gpu-use");
  }

  @Test
  @Tag("slow")
  void measuresTheGpuLinksOfAJob() throws Exception {
    Result result =
        onEmulator(
            "run -n 2 " + Jccl.COMMAND + " doctor", "EMULATOR_DEVICES=1", "NCCL_SOCKET_IFNAME=lo");
    assertThat(result.status()).as(result.out() + result.err()).isZero();
    assertThat(result.out())
        .containsPattern("ok +links +2 by GPU, shared: [\\d.]+ to ")
        .containsPattern("ok +all-reduce +correct across 2 ranks, on GPUs")
        .contains("NCCL_SOCKET_IFNAME leaves only lo")
        .doesNotContain("gpu-use");
  }

  @Test
  @Tag("slow")
  void warnsAboutDroppedPeerWrites() throws Exception {
    Result result =
        onEmulator("run -n 2 " + Jccl.COMMAND + " doctor", "EMULATOR_PEERS=drop-writes");
    assertThat(result.status()).as(result.out() + result.err()).isZero();
    assertThat(result.out())
        .containsPattern("warning +gpu-use .*rank 1 to the GPU of rank 0 never .*IOMMU.*\n +Fix: ");
  }

  @Test
  void reportsAnOldDriverWithBothVersionsAndAFix() throws Exception {
    assumeTrue(
        Nvrtc.findAll(12).allMatch(nvrtc -> nvrtc.release().major() > 12),
        "this machine has an NVRTC that suits the old driver");
    Result result = onEmulator("doctor", "EMULATOR_NVRTC_VERSION=13010", "EMULATOR_PEERS=none");
    assertThat(result.status()).isEqualTo(1);
    assertThat(result.out())
        .containsPattern("error +nvrtc +13.1 .* too new .* 12.8\n +Fix: update the driver")
        .containsPattern("warning +peer-access +GPU 0 reaches none");
  }

  private static Result onEmulator(String arguments, String... variables) throws Exception {
    assumeTrue(Files.exists(EMULATOR.resolve("built")), "needs make emulator");
    ProcessBuilder command = command(arguments, variables);
    command.environment().put("LD_LIBRARY_PATH", EMULATOR.toString());
    command.environment().put("JCCL_CACHE_DIR", EMULATOR + "/cache/jccl");
    command.environment().remove("CUDA_VISIBLE_DEVICES");
    return Jccl.run(command);
  }

  private static Result run(String arguments, String... variables) throws Exception {
    return Jccl.run(command(arguments, variables));
  }

  private static ProcessBuilder command(String arguments, String... variables) {
    ProcessBuilder command = Jccl.line(arguments);
    for (String variable : List.of(variables)) {
      command.environment().put(variable.split("=", 2)[0], variable.split("=", 2)[1]);
    }
    return command;
  }
}
