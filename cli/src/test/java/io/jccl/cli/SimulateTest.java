package io.jccl.cli;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.jccl.call.CallKind;
import io.jccl.cli.Jccl.Result;
import io.jccl.plan.ClusterShape;
import io.jccl.plan.NetworkModel;
import io.jccl.plan.Tuning;
import io.jccl.plan.TuningFile;
import io.jccl.schedule.Algorithm;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class SimulateTest {
  @Test
  void aLargeAllReduceIsLimitedByLinkBandwidth() throws Exception {
    JsonObject report = predict("-b 64M -e 64M --hosts 4 --bandwidth 1 --latency 10");
    assertThat(report.get("prediction").getAsBoolean()).isTrue();
    JsonObject result = firstResult(report);
    assertThat(result.get("chosen").getAsString()).isEqualTo("Ring");
    assertThat(result.get("time_us").getAsDouble())
        .isCloseTo(1.5 * (64 << 20) / 125, withinPercentage(3));
  }

  @Test
  void withFastLinksTheRateInsideAMachineIsTheLimit() throws Exception {
    JsonObject report =
        predict("-b 1G -e 1G --hosts 8 --ranks-per-host 8 --bandwidth 400 --inside 16");
    assertThat(firstResult(report).get("time_us").getAsDouble())
        .isCloseTo((1 << 30) / 2e3, withinPercentage(1));
  }

  @Test
  void ringOvertakesTreeAtTheReportedSize() throws Exception {
    long crossover = predict("--hosts 16").get("ring_beats_tree_from").getAsLong();
    for (long size : new long[] {crossover * 7 / 8, crossover}) {
      JsonObject times =
          firstResult(predict("--hosts 16 -b " + size + " -e " + size))
              .getAsJsonObject("algorithms");
      assertThat(times.get("Ring").getAsDouble() <= times.get("Tree").getAsDouble())
          .isEqualTo(size == crossover);
    }
  }

  @Test
  void theTableOfTheLargestClusterSaysThatItIsAPrediction() throws Exception {
    Result result =
        Jccl.run("perf all_reduce --simulate -b 8 -e 1G -f 512 --hosts 2048 --ranks-per-host 8");
    assertThat(result.status()).as(result.err()).isZero();
    assertThat(result.out())
        .startsWith("# A prediction, not a measurement: all_reduce on 2048 machines of 8 ranks")
        .contains("# Inside a machine, ranks all-reduce 40.00 Gbit/s = 5.00 GB/s")
        .containsPattern("Ring +Tree +Doubling +Halving +chosen")
        .containsPattern("\n +8( +[0-9.]+){4} +Doubling ")
        .contains("# Ring does not overtake Tree");
  }

  @Test
  void aPredictionForGpusCountsBlocksChunksAndEachAdaptersBytes() throws Exception {
    JsonObject report = predict("--device cuda -b 1G -e 1G --hosts 4 --bandwidth 200");
    assertThat(report.get("ranks").getAsInt()).isEqualTo(32);
    JsonObject result = firstResult(report);
    assertThat(result.get("time_us").getAsDouble())
        .isCloseTo(1.5 * (1 << 27) / 25e3, withinPercentage(5));
    assertThat(result.get("blocks").getAsInt()).isEqualTo(32);
    assertThat(result.get("chunk_bytes").getAsInt()).isGreaterThan(64 << 10);
    assertThat(result.getAsJsonArray("nic_bytes").asList())
        .hasSize(8)
        .allSatisfy(bytes -> assertThat(bytes.getAsLong()).isEqualTo(3L << 26));
  }

  /** Two GPUs share one adapter. The third has its own, beside a slower one. */
  @Test
  void aTopologyFileGivesTheGpusAndAdapters(@TempDir Path folder) throws Exception {
    String gpu =
        "<pci busid='0000:%s:00.0' class='0x030200' link_speed='16 GT/s' link_width='16'><gpu dev='%d' sm='80'/></pci>";
    String nic =
        "<pci busid='0000:%s:00.0' class='0x020700'><nic><net name='%s' port='1' speed='%d'/></nic></pci>";
    String pcieSwitch = "<pci busid='0000:%s:00.0' class='0x060400'>%s</pci>";
    Path file = folder.resolve("topology.xml");
    Files.writeString(
        file,
        ("<system version='1'><cpu numaid='0'>"
                + pcieSwitch.formatted(
                    "10",
                    gpu.formatted("11", 0)
                        + gpu.formatted("12", 1)
                        + nic.formatted("13", "mlx5_0", 100_000))
                + pcieSwitch.formatted(
                    "20",
                    gpu.formatted("21", 2)
                        + nic.formatted("23", "mlx5_1", 100_000)
                        + nic.formatted("24", "mlx5_2", 25_000))
                + "</cpu></system>")
            .replace('\'', '"'));
    ProcessBuilder command =
        Jccl.line("perf all_reduce --simulate --json --device cuda -b 96M -e 96M --hosts 2");
    command.environment().put("NCCL_TOPO_FILE", file.toString());
    JsonObject report = parse(Jccl.run(command));
    assertThat(report.get("ranks").getAsInt()).isEqualTo(6);
    assertThat(report.get("bandwidth_gbit").getAsDouble()).isEqualTo(100);
    assertThat(firstResult(report).getAsJsonArray("nic_bytes").asList())
        .map(JsonElement::getAsLong)
        .containsExactly(64L << 20, 32L << 20);
  }

  @Test
  void theTableForGpusMarksWhatIsAssumedAndHasEachSizeOnce() throws Exception {
    Result result =
        Jccl.run(
            "perf all_gather --simulate --device cuda -b 1 -e 64 -f 2 --hosts 4 --ranks-per-host 1 --latency 5");
    assertThat(result.out())
        .contains("1 GPU and 1 adapter (assumed;", "400.0 Gbit/s (assumed; --bandwidth)")
        .contains("5.000 us latency (--latency)");
    assertThat(result.out().lines().filter(line -> !line.startsWith("#")))
        .map(row -> row.trim().replaceFirst(" .*", ""))
        .containsExactly("0", "64");
  }

  @Test
  void theHeaderCountsTheAdaptersInUse(@TempDir Path folder) throws Exception {
    Path file = folder.resolve("topology.xml");
    Files.writeString(
        file,
        """
        <system version="1"><cpu numaid="0">
        <pci busid="0000:11:00.0" class="0x030200"><gpu dev="0" sm="90"/></pci>
        <pci busid="0000:12:00.0" class="0x020700"><nic><net name="mlx5_0" port="1" speed="200000"/></nic></pci>
        <pci busid="0000:13:00.0" class="0x020700"><nic><net name="mlx5_1" port="1" speed="200000"/></nic></pci>
        </cpu></system>
        """);
    ProcessBuilder command =
        Jccl.line("perf all_reduce --simulate --device cuda -b 8 -e 8 --hosts 2");
    command.environment().put("NCCL_TOPO_FILE", file.toString());
    assertThat(Jccl.run(command).out())
        .contains("1 adapter of its 2", "200.0 Gbit/s (--bandwidth)")
        .doesNotContain("Ring and Tree", "overtake");
  }

  @Test
  void parametersInJsonHaveNoRoundingErrors() throws Exception {
    JsonObject report = predict("--device cuda -b 8 -e 8 --hosts 2 --latency 15");
    assertThat(report.get("latency_us").getAsString()).isEqualTo("15.0");
    assertThat(report.has("ring_beats_tree_from")).isFalse();
  }

  @Test
  void aTuningFileWithMoreRanksThanGpusGivesOnlyItsNetwork(@TempDir Path folder) throws Exception {
    Tuning tuning =
        new Tuning(ClusterShape.uniform(4, 32), NetworkModel.DEFAULT, List.of(), List.of());
    Path file = Files.writeString(folder.resolve("tuning.txt"), TuningFile.text(tuning));
    String perf = "perf all_reduce --simulate --device cuda -b 8 -e 8 --json --tuning-file ";
    assertThat(Jccl.run(perf + file).out()).contains("\"ranks\": 32,");
  }

  /** The file's winner is an algorithm that the formula would not choose for 8 bytes. */
  @Test
  void theFlagAndTheVariableGiveGpusTheSameTuning(@TempDir Path folder) throws Exception {
    Tuning.Winner winner = new Tuning.Winner(CallKind.ALL_REDUCE, 8, Algorithm.RING);
    Tuning tuning =
        new Tuning(ClusterShape.uniform(8, 2), NetworkModel.DEFAULT, List.of(), List.of(winner));
    Path file = Files.writeString(folder.resolve("tuning.txt"), TuningFile.text(tuning));
    String perf = "perf all_reduce --simulate --device cuda -b 8 -e 8";
    ProcessBuilder withVariable = Jccl.line(perf);
    withVariable.environment().put("JCCL_TUNING_FILE", file.toString());
    assertThat(Jccl.run(perf + " --tuning-file " + file).out())
        .contains("8 machines of 2 ranks", file + " gives the defaults, and its winners are chosen")
        .containsPattern("\n +8 [0-9. ]+Ring")
        .isEqualTo(Jccl.run(withVariable).out());
    assertThat(Jccl.run(perf + " --bandwidth 100 --tuning-file " + file).out())
        .contains("has no winners for this cluster")
        .doesNotContainPattern("\n +8 [0-9. ]+Ring");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          all_reduce --simulate                                 | needs --hosts
          all_reduce --hosts 4                                  | --hosts cannot apply
          all_reduce --simulate --hosts 4 -g 2                  | -g cannot apply
          all_reduce --simulate --hosts 8193 --ranks-per-host 2 | at most 16384
          all_reduce --simulate --device cuda --hosts 2049      | at most 16384
          all_reduce --simulate --hosts 4 --bandwidth 0         | --bandwidth is 0
          all_reduce --simulate --hosts 4 -b 8 -i 1             | at most 1024 sizes
          all_reduce --simulate --device cuda                   | needs --hosts
          reduce --simulate --device cuda --hosts 2 --reduction 1 | --reduction cannot apply
          sendrecv --simulate --hosts 4                         | has no schedule
          """)
  void reportsUsageErrors(String arguments, String message) throws Exception {
    Result result = Jccl.run("perf " + arguments);
    assertThat(result.status()).isEqualTo(2);
    assertThat(result.err()).contains(message).doesNotContain("\tat ");
  }

  @ParameterizedTest
  @CsvSource({"JCCL_COMPRESSION, bf16", "JCCL_DETERMINISTIC, 1"})
  void aSettingThatIsNotModelledIsRefused(String name, String value) throws Exception {
    ProcessBuilder command = Jccl.line("perf all_reduce --simulate --hosts 4");
    command.environment().put(name, value);
    Result result = Jccl.run(command);
    assertThat(result.status()).isEqualTo(2);
    assertThat(result.err()).contains(name + " cannot apply");
  }

  private static JsonObject predict(String flags) throws Exception {
    return parse(Jccl.run("perf all_reduce --simulate --json " + flags));
  }

  private static JsonObject parse(Result result) {
    assertThat(result.status()).as(result.err()).isZero();
    return JsonParser.parseString(result.out()).getAsJsonObject();
  }

  private static JsonObject firstResult(JsonObject report) {
    return report.getAsJsonArray("results").get(0).getAsJsonObject();
  }
}
