package io.jccl.examples;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

@Tag("slow")
class TrainTest {
  private static final String SOURCE = "examples/training/Train.java";

  @TempDir private Path scratch;

  @Test
  @Timeout(300)
  @EnabledOnOs(OS.LINUX)
  void twoRanksReach85PercentWithIdenticalWeightsDespiteAKillOrCompression() throws Exception {
    ExampleResult run = trainAndKillRankZero();
    ExampleResult compressed = train(List.of("NCCL_SHM_DISABLE=1", "JCCL_COMPRESSION=bf16"), 2);

    double accuracy = numbers(run, "test accuracy (.*)%")[0];
    assertThat(accuracy).isGreaterThanOrEqualTo(85);
    assertThat(run.out()).contains("identical weights on 2 of 2 ranks");
    assertThat(run.err())
        .containsSubsequence("1 rank from step ", "2 ranks from step ", "step 1200 of 1200")
        .doesNotContain("1 rank from step 1\n");
    assertThat(numbers(compressed, "test accuracy (.*)%")[0]).isCloseTo(accuracy, within(0.5));
    assertThat(numbers(compressed, "loss (.*)")[0]).isNotEqualTo(numbers(run, "loss (.*)")[0]);
    assertThat(compressed.out()).contains("identical weights on 2 of 2 ranks");
  }

  @Test
  void threeRanksWithUnevenSharesFollowOneRanksLoss() throws Exception {
    double[] alone = numbers(train(List.of(), 1, "--steps", "50"), "loss (.*)");
    ExampleResult three = train(List.of(), 3, "--steps", "50");

    assertThat(alone).hasSize(10);
    assertThat(alone[9]).isLessThan(alone[0] / 2);
    // Only the order of float32 additions differs.
    assertThat(numbers(three, "loss (.*)")).containsExactly(alone, within(1e-4));
    assertThat(three.out()).contains("identical weights on 3 of 3 ranks");
  }

  @Test
  void missingDataIsOneLineAndStatus2() throws Exception {
    ExampleResult run = ExampleResult.of(scratch, 1, SOURCE, "--data", scratch.toString());

    assertThat(run.status()).isEqualTo(2);
    assertThat(run.err())
        .contains(scratch.toString(), "is missing", "dataset-fashion-mnist")
        .doesNotContain("\tat ");
  }

  private ExampleResult trainAndKillRankZero() throws Exception {
    assumeData();
    try (RunningExample example =
        new RunningExample(scratch, List.of(), "-n 2 --restart", SOURCE)) {
      example.awaitProgress("step 120 of"); // the kill must not affect the first printed loss
      example.kill(0);
      return succeeded(example.finish());
    }
  }

  private ExampleResult train(List<String> settings, int ranks, String... flags) throws Exception {
    assumeData();
    return succeeded(ExampleResult.of(scratch, settings, ranks, SOURCE, flags));
  }

  private static void assumeData() {
    assumeTrue(
        Files.isDirectory(Path.of("/usr/share/datasets/fashion-mnist")),
        "Debian's dataset-fashion-mnist is not installed");
  }

  private static ExampleResult succeeded(ExampleResult run) {
    assertThat(run.status()).as(run.err()).isZero();
    return run;
  }

  private static double[] numbers(ExampleResult run, String regex) {
    return Pattern.compile(regex)
        .matcher(run.out())
        .results()
        .mapToDouble(match -> Double.parseDouble(match.group(1)))
        .toArray();
  }
}
