package io.jccl.cli;

import static org.assertj.core.api.Assertions.assertThat;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.jccl.cli.Jccl.Result;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

@Timeout(180)
class TuneTest {
  private static final String SHM_DISABLE = "NCCL_SHM_DISABLE";
  private static final String TUNING_FILE = "JCCL_TUNING_FILE";
  private static final String PERF = "perf all_reduce -b 8 -e 8 -w 0 --device cpu";

  @TempDir Path folder;

  @Test
  @Tag("slow")
  void aJobUsesTheFastestAlgorithmAndAnotherClusterRejectsTheFile() throws Exception {
    String file = folder.resolve("tuning.txt").toString();
    Result tuned =
        onTwoRanks("tune --device cpu --seconds 5 --json -o " + file, Map.of(SHM_DISABLE, "1"));
    assertThat(tuned.status()).as(tuned.err()).isZero();
    JsonObject report = JsonParser.parseString(tuned.out()).getAsJsonObject();
    assertThat(report.get("hosts").getAsInt()).isEqualTo(2);
    Set<String> collectives = new HashSet<>();
    String winner = "none";
    for (JsonElement element : report.getAsJsonArray("results")) {
      JsonObject result = element.getAsJsonObject();
      String fastest =
          result.getAsJsonObject("algorithms").entrySet().stream()
              .min(Comparator.comparingDouble(time -> time.getValue().getAsDouble()))
              .orElseThrow()
              .getKey();
      assertThat(result.get("chosen").getAsString()).isEqualTo(fastest);
      String collective = result.get("collective").getAsString();
      collectives.add(collective);
      if (collective.equals("allReduce") && result.get("size").getAsLong() == 8) {
        winner = fastest;
      }
    }
    assertThat(collectives).hasSize(9);
    assertThat(Path.of(file)).content().contains("jccl-tuning 1\n");

    Result used =
        onTwoRanks(
            PERF,
            Map.of(
                SHM_DISABLE,
                "1",
                TUNING_FILE,
                file,
                "NCCL_DEBUG",
                "INFO",
                "NCCL_DEBUG_SUBSYS",
                "TUNING"));
    assertThat(used.status()).as(used.err()).isZero();
    assertThat(used.out()).containsIgnoringCase("AllReduce: 8 Bytes -> Algo " + winner);
    assertThat(Jccl.run("perf all_reduce -b 8 -e 8 --simulate --tuning-file " + file).out())
        .contains("on 2 machines of 1 rank")
        .containsPattern("\n +8 [0-9. ]+" + winner);

    Result elsewhere = onTwoRanks(PERF, Map.of(TUNING_FILE, file));
    assertThat(elsewhere.status()).isNotZero();
    assertThat(elsewhere.err()).contains("is from another cluster");
  }

  @Test
  @Tag("slow")
  void gpuCallsUseTheWinnersOnGpuMemory() throws Exception {
    // The file that is about to be replaced must not keep the GPUs from being found.
    Path file = Files.writeString(folder.resolve("tuning.txt"), "jccl-tuning 1\nmach");
    Result tuned =
        onTwoGpuMachines("tune --device cuda --seconds 1 --json -o " + file, file, "WARN");
    assertThat(tuned.status()).as(tuned.err()).isZero();
    assertThat(tuned.err()).doesNotContain("NCCL_ALGO");
    List<JsonObject> results =
        JsonParser.parseString(tuned.out())
            .getAsJsonObject()
            .getAsJsonArray("gpu_results")
            .asList()
            .stream()
            .map(JsonElement::getAsJsonObject)
            .toList();
    assertThat(results.stream().map(result -> result.get("collective")).distinct()).hasSize(9);
    JsonObject smallest =
        results.stream()
            .filter(result -> result.get("collective").getAsString().equals("allReduce"))
            .findFirst()
            .orElseThrow();
    assertThat(smallest.getAsJsonObject("algorithms").keySet()).hasSize(5);
    String winner = smallest.get("chosen").getAsString();
    assertThat(file).content().contains("jccl-tuning 2\n", "gpu-winner allreduce 8 " + winner);

    Result used =
        onTwoGpuMachines("perf all_reduce -b 8 -e 8 -w 0 -n 1 --device cuda", file, "INFO");
    assertThat(used.status()).as(used.err()).isZero();
    assertThat(used.out())
        .containsPattern(
            "(?i)AllReduce: 8 Bytes -> Algo " + winner + ", .* GPU chunks .* file's measurements");
  }

  @Test
  void rejectsATimeBelowOneSecond() throws Exception {
    assertThat(Jccl.run("tune --seconds 0").err()).contains("--seconds is 0; expected at least 1");
  }

  @Test
  void oneMachineHasNothingToTimeAndReplacesADamagedFile() throws Exception {
    String file = Files.writeString(folder.resolve("old.txt"), "jccl-tuning 1\nmach").toString();
    // Each of these values would make init fail if tune did not ignore it.
    Map<String, String> ignored =
        Map.of(TUNING_FILE, file, "JCCL_COMPRESSION", "unheeded", "JCCL_DETERMINISTIC", "unheeded");
    Result tuned = onTwoRanks("tune -o " + file, ignored);
    assertThat(tuned.out()).as(tuned.err()).contains("1 machine of 2 ranks", "none was timed");
    assertThat(onTwoRanks(PERF, Map.of(TUNING_FILE, file)).status()).isZero();
    assertThat(Jccl.run("perf all_reduce --simulate --tuning-file " + file).err())
        .contains("needs --hosts");
  }

  @Test
  void doesNotOverwriteOtherFiles() throws Exception {
    Path file = Files.writeString(folder.resolve("notes.txt"), "mine\n");
    Result result = Jccl.run("tune -o " + file);
    assertThat(result.status()).isEqualTo(2);
    assertThat(result.err()).contains("is not a tuning file");
    assertThat(file).hasContent("mine");
  }

  private static Result onTwoGpuMachines(String arguments, Path tuningFile, String logLevel)
      throws Exception {
    ProcessBuilder command = GpuPerfTest.onGpu("run -n 2 sh -c");
    command.command().add("NCCL_HOSTID=host$JCCL_RANK exec " + Jccl.COMMAND + " " + arguments);
    command
        .environment()
        .putAll(
            Map.of(
                TUNING_FILE,
                tuningFile.toString(),
                "NCCL_DEBUG",
                logLevel,
                "NCCL_DEBUG_SUBSYS",
                "TUNING",
                "EMULATOR_DEVICES",
                "2"));
    return Jccl.run(command);
  }

  private static Result onTwoRanks(String arguments, Map<String, String> settings)
      throws Exception {
    ProcessBuilder command = Jccl.line("run -n 2 " + Jccl.COMMAND + " " + arguments);
    command.environment().put("JDK_JAVA_OPTIONS", "-XX:TieredStopAtLevel=1");
    command.environment().putAll(settings);
    return Jccl.run(command);
  }
}
