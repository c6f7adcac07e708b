package io.jccl.cli;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.jccl.cli.Jccl.Result;
import org.junit.jupiter.api.Test;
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
        .contains("# Ring and Tree");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          all_reduce --simulate                                 | needs --hosts
          all_reduce --hosts 4                                  | --hosts cannot apply
          all_reduce --simulate --hosts 4 -g 2                  | -g cannot apply
          all_reduce --simulate --hosts 8193 --ranks-per-host 2 | --ranks-per-host is 2
          all_reduce --simulate --hosts 4 --bandwidth 0         | --bandwidth is 0
          all_reduce --simulate --hosts 4 -b 8 -i 1             | at most 1024 sizes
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
    Result result = Jccl.run("perf all_reduce --simulate --json " + flags);
    assertThat(result.status()).as(result.err()).isZero();
    return JsonParser.parseString(result.out()).getAsJsonObject();
  }

  private static JsonObject firstResult(JsonObject report) {
    return report.getAsJsonArray("results").get(0).getAsJsonObject();
  }
}
