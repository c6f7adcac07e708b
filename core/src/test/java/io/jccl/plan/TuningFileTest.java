package io.jccl.plan;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import io.jccl.call.CallKind;
import io.jccl.plan.Tuning.Winner;
import io.jccl.schedule.Algorithm;
import io.jccl.settings.Settings;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class TuningFileTest {
  /** A file in format version 1. Users keep such files, so it must stay readable. */
  private static final String TEXT =
      """
      # Measured by jccl tune on 1 machine of 1 rank and 2 machines of 4 ranks. Load it with JCCL_TUNING_FILE.
      jccl-tuning 1
      machines 1 ranks 1
      machines 2 ranks 4
      latency-us 12.35
      message-us 4
      bandwidth-gbit 0.956
      burst-bytes 0
      reduction-gbit 64
      winner allreduce 8 Tree
      winner alltoall 1024 Doubling
      checksum 57dd96d2
      """;

  private static final String GPU_TEXT =
      TEXT.replace("tuning 1", "tuning 2")
          .replace("checksum 57dd96d2", "gpu-winner allreduce 8 Ring\nchecksum d27b182f");

  @TempDir Path folder;

  @Test
  void writesAndReadsVersionOne() throws IOException {
    Tuning measured =
        new Tuning(
            ClusterShape.of(new int[] {4, 1, 4}),
            new NetworkModel(12.3456e-6, 4e-6, 0.956 * NetworkModel.GBIT, 0, 8e9),
            List.of(
                new Winner(CallKind.ALL_REDUCE, 8, Algorithm.TREE),
                new Winner(CallKind.ALL_TO_ALL, 1024, Algorithm.DOUBLING)));
    assertThat(TuningFile.text(measured)).isEqualTo(TEXT);
    assertThat(TuningFile.text(TuningFile.read(save(TEXT)))).isEqualTo(TEXT);
    assertThat(
            new Planner(settingsWithFile(TEXT), measured.cluster())
                .plan(CallKind.ALL_REDUCE, 8)
                .algorithm())
        .isEqualTo(Algorithm.TREE);
  }

  @Test
  void aFileOfTheLastReleaseIsReadWhole() throws Exception {
    Path file = Path.of(getClass().getResource("tuning-version-1.txt").toURI());
    assertThat(TuningFile.text(TuningFile.read(file))).isEqualTo(Files.readString(file));
  }

  @Test
  void versionTwoAddsTheWinnersOnGpus() throws IOException {
    Tuning tuning = TuningFile.read(save(GPU_TEXT));
    assertThat(tuning.winners()).isEqualTo(TuningFile.read(save(TEXT)).winners());
    assertThat(tuning.gpuWinners())
        .containsExactly(new Winner(CallKind.ALL_REDUCE, 8, Algorithm.RING));
    assertThat(TuningFile.text(tuning)).isEqualTo(GPU_TEXT);
    assertRejected(GPU_TEXT.replace("8 Ring", "8 Star"), "does not match its checksum");
  }

  @Test
  void aTinyValueCanBeReadBack() throws IOException {
    Tuning tuning =
        new Tuning(
            ClusterShape.uniform(2, 1), new NetworkModel(1e-30, 1e-6, 1e3, 0, 1e9), List.of());
    assertThat(TuningFile.read(save(TuningFile.text(tuning))).network().latency()).isZero();
  }

  @Test
  void spacingCaseAndCommentsAreIgnored() throws IOException {
    String clean = Planner.fingerprint(settingsWithFile(TEXT));
    for (String saved :
        List.of(
            "\uFEFF" + TEXT.replace("\n", "\r\n"),
            TEXT.toUpperCase(Locale.ROOT).strip(),
            TEXT.replace(" ", "\t\u00A0").replace("\n", "  # noted\n\n  "),
            "$ cat jccl-tuning.txt\n" + TEXT + "$ ")) {
      assertThat(Planner.fingerprint(settingsWithFile(saved))).isEqualTo(clean);
    }
    assertThat(Planner.fingerprint(PlannerTest.settings(Map.of()))).isNotEqualTo(clean);
  }

  @Test
  void filesWithOneChecksumGiveOneModel() throws IOException {
    Tuning written = TuningFile.read(save(TEXT));
    assertThat(TuningFile.read(save(TEXT.replace("12.35", "12.354")))).isEqualTo(written);
  }

  @Test
  void everyTruncationAndChangedCharacterIsRejected() throws IOException {
    for (int at = TEXT.indexOf('\n') + 1; at < TEXT.length() - 1; at++) {
      assertRejected(
          TEXT.substring(0, at), at < TEXT.indexOf("\nmachines") ? "damaged" : "is cut short");
      char other = TEXT.charAt(at) == '7' ? '3' : '7';
      assertRejected(
          TEXT.substring(0, at) + other + TEXT.substring(at + 1), "the tuning file " + folder);
    }
  }

  @Test
  void anErrorNamesTheCause() throws IOException {
    assertRejected(TEXT.replace("tuning 1", "tuning 3"), "has format version 3");
    assertRejected(GPU_TEXT.replace("tuning 2", "tuning 1"), "line 12 is not understood");
    assertRejected(GPU_TEXT.replace("gpu-winner", "winner"), "line 12 is not understood, or gives");
    assertRejected(TEXT.replace("8 Tree", "8 PAT"), "line 10 is not understood");
    assertRejected(TEXT.replace("8 Tree", "8 Ring"), "does not match its checksum");
    assertRejected(TEXT.replace("message-us 4\n", ""), "has no line 'message-us'");
    assertRejected(TEXT.replace("0.956", "0"), "its bandwidth-gbit is 0");
    assertRejected(TEXT.replace("2 ranks 4", "999999 ranks 9999"), "give 9998990002 ranks");
    assertRejected(
        TEXT + "winner allreduce 64 Ring", "line 13 belongs between the title and the checksum");
    assertRejected(
        TEXT.replace("alltoall 1024", "allreduce 8"), "line 11 is not understood, or gives a");
    assertRejected(TEXT + TEXT, "line 12 is not understood");
    assertRejected(TEXT + " ".repeat(1 << 20), "is over 1 MB");
    assertRejected(
        new String(TEXT.getBytes(StandardCharsets.UTF_16LE), StandardCharsets.UTF_8), "UTF-16");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> TuningFile.read(folder.resolve("absent")))
        .withMessageContaining("absent (No such file");
  }

  @Test
  void aFileIsValidOnlyForItsCluster() throws IOException {
    Settings settings = settingsWithFile(TEXT);
    Planner.check(settings, new int[] {1, 4, 4});
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Planner.check(settings, new int[] {3, 3, 3}))
        .withMessageContaining(
            "is from another cluster: it is for 1 machine of 1 rank and 2 machines of 4 ranks, and"
                + " this job has 3 machines of 3 ranks");
  }

  @Test
  void aRunningJobKeepsWhatItRead() throws IOException {
    Settings settings = settingsWithFile(TEXT);
    String before = Planner.fingerprint(settings);
    save("");
    assertThat(Planner.fingerprint(settings)).isEqualTo(before);
  }

  private void assertRejected(String text, String cause) throws IOException {
    Path file = save(text);
    assertThatIllegalArgumentException()
        .as(text)
        .isThrownBy(() -> TuningFile.read(file))
        .withMessageContaining(cause);
  }

  private Settings settingsWithFile(String text) throws IOException {
    return PlannerTest.settings(Map.of("JCCL_TUNING_FILE", save(text).toString()));
  }

  private Path save(String text) throws IOException {
    return Files.writeString(folder.resolve("tuning.txt"), text);
  }
}
