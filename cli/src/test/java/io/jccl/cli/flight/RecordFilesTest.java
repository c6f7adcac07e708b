package io.jccl.cli.flight;

import static java.nio.charset.StandardCharsets.UTF_16;
import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import io.jccl.cli.explain.Explanation;
import io.jccl.cli.explain.Finding;
import io.jccl.cli.explain.InputFiles;
import io.jccl.cli.explain.LineSplitter;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.io.StringReader;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/**
 * Tests pasted, truncated and oversized flight records. All inputs derive from the records of a job
 * whose rank 2 was killed.
 */
class RecordFilesTest {
  /** Records that jccl 0.1.0 wrote. Every release must read them, so never change them. */
  private static final Path VERSION_1 =
      Path.of(
          System.getProperty("jccl.root"), "cli/src/test/resources/io/jccl/cli/flight/version-1");

  private static final String CAUSE =
      "jccl-5ecd69ae: rank 2 died. Rank 2 (pid 25964 on vm) had last finished collective #3,"
          + " barrier(). It never arrived for collective #4, allReduce(1000 x FLOAT32, AVG) of"
          + " ranks 0, 1, 3.";

  @TempDir Path folder;
  private String first;
  private String others;

  @BeforeEach
  void readRecords() throws IOException {
    first = record("rank-0.txt");
    others = record("rank-1.txt") + record("rank-2.seen.txt") + record("rank-3.txt");
  }

  @Test
  void versionOneIsRead() {
    Explanation explanation = explain(VERSION_1);
    assertThat(explanation.runs())
        .singleElement()
        .extracting("ranks", "rows")
        .containsExactly(4, 0);
    assertThat(explanation.findings()).map(Finding::id).containsExactly("rank-died", "first-error");
    assertThat(explanation.findings().getFirst().text()).isEqualTo(CAUSE);
  }

  @Test
  void savingAndPastingChangeNothing() {
    String all = first + others;
    assertThat(
            List.of(
                "\uFEFF" + all.replace("\n", "\r\n"),
                "me@login:~$ cat rank-*\n\n" + all.replace("\n", "  \n\n") + "me@login:~$ ",
                first + "\n==> rank-1.txt <==\n" + others.strip(),
                all.indent(4).replace(' ', '\u00a0'),
                all + all,
                all.replace("\ncalls", "\nlater line\ncalls")
                    .replace(" open", " later=field open")))
        .allSatisfy(text -> assertThat(explain(text)).isEqualTo(explain(VERSION_1)));
  }

  @Test
  void recordTruncatedAnywhereGivesTheSameCause() {
    for (int length = "jccl flight record 1".length(); length < first.length() - 1; length++) {
      String cut = first.substring(0, length);
      for (String text : List.of(cut + others, others + cut + "\n")) {
        List<Finding> findings = explain(text).findings();
        assertThat(findings.getFirst().text()).startsWith(CAUSE.split("ranks 0", 2)[0]);
        assertThat(findings)
            .as(cut)
            .map(Finding::id)
            .contains("record-cut-short")
            .isSubsetOf("rank-died", "first-error", "record-cut-short", "record-missing");
      }
    }
  }

  @Test
  void oneSurvivorIsEnough() {
    assertThat(explain(first).findings())
        .map(Finding::toString)
        .satisfiesExactly(
            cause ->
                assertThat(cause)
                    .contains("[rank-died]", "pid 25964", "rank 0 waited in collective #4"),
            gap -> assertThat(gap).contains("[record-missing]", "ranks 1-3"),
            error -> assertThat(error).contains("[first-error]"));
  }

  @Test
  void rankThatWasCutOffMayBeTheOnlySurvivor() throws IOException {
    String cutOff =
        first
            .replace("blames 2 pid=25964", "blames 0 pid=25950")
            .replace("text rank 2", "text rank 0 (pid 25950 on vm) is cut off: rank 2");
    assertThat(causeIn(cutOff))
        .contains("[rank-failed]", "rank 0 heard no other machine", "or those machines were");
  }

  @Test
  void survivorWithATruncatedRecordIsNotBlamed() throws IOException {
    for (String end : List.of("error RankFailedException\n", "blames 2")) {
      assertThat(causeIn(upTo(first, end)))
          .contains("[rank-failed]", "no record says which", "not rank 0");
    }
    assertThat(causeIn(upTo(first, "25964 host=vm\n"))).contains("rank 2 died, failed or left");
    assertThat(causeIn(upTo(record("rank-2.seen.txt"), "blames 2"))).contains("rank 2 died.");
  }

  @Test
  void deadlockIsFoundWithoutRecordsOfTheWholeCycle() {
    String text = "text ranks wait for each other: rank 0 waits";
    assertThat(causeIn(first.replace("RankFailed", "Mismatch").replaceAll("text .*", text)))
        .contains("[deadlock]");
  }

  @Test
  void statusPollDistinguishesLateFromSilent() throws IOException {
    String stopped = timedOut("does not answer, so it is stopped or cut off");
    assertThat(causeIn(stopped)).contains("[rank-silent]");

    String behind = timedOut("has enqueued the call, but its GPU or its link is behind");
    String inCall = behind.replace("rank 0 of", "rank 2 of").replaceAll("\npid .*", "\npid 25964");
    assertThat(causeIn(behind + inCall)).contains("[rank-late]");

    String slept = timedOut("has not arrived");
    String afterWaking =
        slept.replace("rank 0 of", "rank 2 of").replaceAll("\npid .*", "\npid 25964");
    assertThat(causeIn(slept + afterWaking))
        .contains("[rank-late]", "had not arrived; its last call was collective #3, barrier().")
        .doesNotContain("was in");
  }

  @Test
  void aRankBehindASilentLinkIsNotSaidToHaveLeftOrFinishedItsGpuCall() {
    String text = "text rank 2 (pid 25964 on vm) does not answer rank 0 on rail1:10.0.1.1";
    String all = (first + others).replaceAll("text .*", text).replace("dead", "alive");
    assertThat(causeIn(all.replace("barrier 3 ", "barrier 3 memory=gpu ")))
        .contains("rank 2 could not be reached", "had last made collective #3");
  }

  /** Returns rank 0's record, edited as if it had timed out waiting for rank 2. */
  private String timedOut(String status) {
    String text =
        "text rank 0 waited. Rank 2 (pid 25964 on vm) %s; its last call was collective #3, barrier()"
            .formatted(status);
    return first.replace("RankFailed", "JcclTimeout").replaceAll("text .*", text);
  }

  @Test
  void laterRunWithTheSameNameIsKeptApart() {
    assertThat(explain(first + others.replace("T14:", "T15:")).runs()).hasSize(2);
  }

  @Test
  @Timeout(60)
  void tenThousandCommunicatorsOfOneProcess() {
    String all =
        IntStream.range(0, 10_000)
            .mapToObj(i -> first.replace("5ecd69ae", "" + i).replace("0 of 4", "0 of 65536"))
            .collect(joining());
    assertThat(explain(all).runs()).hasSize(10_000);
  }

  /** Every rank but the last receives from the next rank, or is one collective ahead of it. */
  @Test
  @Timeout(60)
  void longChainsOfWaits() {
    String cycle = "; rank 19999 waited for rank 19998 in recv #1 from rank 19998";
    assertThat(
            causeInChain(rank -> "recv 1 peer=" + (rank + 1) + " open", "recv 1 peer=19998 open"))
        .contains("[deadlock]", ": rank 19998 waited for rank 19999 in recv #1", cycle);
    assertThat(causeInChain(rank -> "barrier " + (20_000 - rank) + " open", "barrier 1 done"))
        .contains("[rank-late]", "rank 19999 did not arrive", "#2, barrier() of rank 19998.");
  }

  private String causeInChain(IntFunction<String> calls, String lastCall) {
    String head = upTo(first, "\nerror ") + "JcclTimeoutException\ntext waited\ncalls 1\ncall ";
    return causeIn(
        IntStream.range(0, 20_000)
            .mapToObj(
                rank ->
                    head.replace("0 of 4", rank + " of 20000")
                        + (rank < 19_999 ? calls.apply(rank) : lastCall))
            .collect(joining("\nend\n", "", "\nend\n")));
  }

  @Test
  void callsThatWouldFillTheHeapAreRejected() {
    String calls =
        IntStream.range(0, 400_000)
            .mapToObj(i -> "\ncall barrier " + i + " done")
            .collect(joining());
    assertThatIllegalArgumentException()
        .isThrownBy(() -> explain(first.replace("\nend", calls)))
        .withMessageContaining("need over 160 MB");
  }

  @Test
  void outputHasNoControlCharacters() {
    String text = first.replace("vm", "\033]0;x\007").replace("jccl-5e", "\u009b2J\u202e");
    assertThat(explain(text).toString())
        .contains("?2J?")
        .doesNotContain("0;x")
        .matches("\\p{Print}*");
  }

  @Test
  void unrecognizedFileAmongRecordsIsAWarning() throws IOException {
    Files.createFile(folder.resolve("rank-9.txt"));
    assertThat(explain(VERSION_1, folder).findings())
        .map(Finding::id)
        .containsExactly("rank-died", "unknown-input", "first-error");
  }

  @Test
  void rejectedInputGivesTheReason() throws IOException {
    Path file = folder.resolve("input");
    assertRejected(folder, "there are no files in");
    assertRejected(file, "No such file");
    assertRejected(Files.writeString(file, " \n"), "input (it is empty)");
    assertRejected(Files.writeString(file, "\n<graphs>\n</graphs>"), "input (line 2: <graphs>)");
    assertRejected(Files.writeString(file, first.replace("record 1", "record 2")), "a newer jccl");
    assertRejected(Files.writeString(file, first, UTF_16), "flight records, in UTF-8");
    assertRejected(Files.writeString(file, first.replace("0 of 4", "7 of 4")), "damaged");
    Files.delete(file);
    try (RandomAccessFile sparse = new RandomAccessFile(file.toFile(), "rw")) {
      sparse.setLength(1L << 32);
    }
    assertRejected(file, "input:1: the line is over 16 MB long");
  }

  private static String upTo(String text, String end) {
    return text.substring(0, text.indexOf(end) + end.length());
  }

  private static String causeIn(String text) {
    return explain(text).findings().getFirst().toString();
  }

  private static void assertRejected(Path path, String reason) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> explain(path))
        .withMessageContaining(reason);
  }

  private static Explanation explain(Path... paths) {
    return InputFiles.explain(List.of(paths), List.of(new FlightReader()));
  }

  private static Explanation explain(String text) {
    FlightReader reader = new FlightReader();
    try {
      LineSplitter.read("pasted", new StringReader(text), reader::read);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    reader.endFile();
    return reader.explain();
  }

  private static String record(String name) throws IOException {
    return Files.readString(VERSION_1.resolve(name));
  }
}
