package io.jccl.cli.nccl;

import static io.jccl.cli.nccl.NcclTestInputs.BANNER;
import static io.jccl.cli.nccl.NcclTestInputs.FOOTER;
import static io.jccl.cli.nccl.NcclTestInputs.HEADER;
import static io.jccl.cli.nccl.NcclTestInputs.deviceList;
import static io.jccl.cli.nccl.NcclTestInputs.each;
import static io.jccl.cli.nccl.NcclTestInputs.explain;
import static io.jccl.cli.nccl.NcclTestInputs.finding;
import static io.jccl.cli.nccl.NcclTestInputs.problemIds;
import static io.jccl.cli.nccl.NcclTestInputs.rows;
import static io.jccl.cli.nccl.NcclTestInputs.table;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.jccl.cli.explain.Finding.Severity;
import io.jccl.cli.explain.Line;
import io.jccl.cli.explain.RunSummary;
import io.jccl.cli.explain.RunSummary.Point;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Tests the parsing of nccl-tests' tables and JSON. */
class ResultsTest {
  private static final String HEALTHY = table(10, 20, 30, 32, 31);
  private static final String JSON =
      """
      {"version":1,"args":["./build/all_gather_perf","-b","8"],"env":["A={"],"nccl_version":22809,\
      "config":{"maximum_bytes":16,"devices":[{"rank":0,"hostname":"a"},{"rank":1,"device":1,"hostname":"a"}]},\
      "results":[{"size":8,"type":"float","redop":"none","root":"    -1","out_of_place":null,\
      "in_place":{"cpu_time":9.5,"bus_bw":0.5,"nwrong":null}},{"size":16,"type":"float","redop":"none",\
      "out_of_place":{"time":10.0,"bus_bw":0.75,"nwrong":0.0},"in_place":{"time":"nan","bus_bw":"nan"}}],\
      "out_of_bounds":{"count":0,"okay":"true"},"average_bus_bandwidth":{"bandwidth":0.6},"errors":[""]}
      """;

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          bytes N type op time algbw busbw res time algbw busbw res | 4096 1024 float sum 1.500 2.00 3.00 2e-07 1.400 2.10 3.10 0e+00
          bytes N type root time algbw busbw res                    | 4096 4096 char 0 1.500 2.00 3.00 0e+00
          size count type redop time algbw busbw error time algbw busbw error | 4096 1024 float sum 1500 2.00 3.00 2e-07 1400 2.10 3.10 2e-07
          size count type redop time algbw busbw error time algbw busbw error | 4096 1024 float 1500 2.00 3.00 N/A 1400 2.10 3.10 N/A
          size count type root time algbw busbw error time algbw busbw error  | 4096 1024 half 3 1500 2.00 3.00 0e+00 1400 2.10 3.10 0e+00
          size count type redop root time algbw busbw #wrong time algbw busbw #wrong timestamp | 4096 4096 f8e4m3 none -1 1.5e+03 2.00 3.00 0 1400.0 2.10 3.10 N/A 2026-01-02 03:04:05
          size count type redop root time algbw busbw #wrong i_min i_max i_p99 i_cv% time algbw busbw #wrong i_min i_max i_p99 i_cv% | 4096 2048 bfloat16 avg -1 1500.00 2.00 3.00 0 7.00 8.00 9.00 1.00 1400.00 2.10 3.10 0 7.00 8.00 9.00 1.00
          """)
  void everyLayoutWithAndWithoutItsHeader(String header, String row) {
    for (String text : List.of("# " + header + "\n" + row, row)) {
      RunSummary run = explain(text).runs().getFirst();
      assertThat(run.benchmark().outOfPlacePeak()).isEqualTo(new Point(4096, 1500, 3));
      assertThat(run.peakBusbw()).isEqualTo(row.contains("3.10") ? 3.1 : 3.0);
      assertThat(run.ranks()).isNull();
      assertThat(problemIds(text)).isEmpty();
    }
  }

  @Test
  void aTableWhoseRowsCannotBeReadIsNotCalledHealthy() {
    assertThat(problemIds(HEALTHY.replaceAll("(\\d)\\.(\\d)", "$1,$2")))
        .containsExactly("unreadable-table");
  }

  @Test
  void healthyRun() {
    RunSummary run = explain("$ ./build/all_reduce_perf -g 2\n" + HEALTHY).runs().getFirst();
    assertThat(run.title()).startsWith("Run 1: all_reduce, 2 ranks on 1 host, NVIDIA A100");
    assertThat(run.facts())
        .containsEntry("Latency", "104.9 µs at 1 MiB")
        .containsEntry(
            "Peak busbw", "32.00 GB/s at 64 MiB out of place, 32.00 GB/s at 64 MiB in place")
        .containsEntry("Average", "12.5 GB/s")
        .containsEntry("Links", "rate unknown");
    assertThat(problemIds(HEALTHY)).isEmpty();
  }

  @Test
  void savingPastingAndInterleavingChangeNothing() {
    String log = "3f2a9:100:7 [0] NCCL INFO Launch mode Parallel\n";
    String interleaved =
        HEALTHY
            .replace("-1  ", "-1" + log + "  ")
            .replaceAll("(\\.\\d\\d +0)  ", "$1" + log + "  ");
    RunSummary clean = explain(HEALTHY).runs().getFirst();
    assertThat(
            List.of(
                "\uFEFF" + HEALTHY.replace("\n", "\r\n"),
                HEALTHY.replace("\n", "\r"),
                HEALTHY.replaceAll(" +", "\t").replace("\n", "\n\n"),
                HEALTHY.replace(' ', '\u00a0').replace("#", "").strip(),
                HEALTHY.replaceAll("(?m)^(.*)$", "\033[1;32m$1\033[0m"),
                HEALTHY.replaceAll("(?m)^(.*)$", "[36m(train pid=7)[0m $1[0m"),
                HEALTHY.replaceAll("(?m)^(.*)$", "^[[1;32m $1 ^[[0m"),
                HEALTHY.replaceAll("(?m)^(.*)$", "\033]0;me@a: ~\007$1\033(B\033[m"),
                HEALTHY.replaceAll("(?m)^", "[1,0]<stdout>:"),
                HEALTHY.replaceAll("(?m)^", "2026-01-02T03:04:05.678Z  0: "),
                "me@a:~$ mpirun -np 2 ./test\n```\n" + HEALTHY.replaceAll("(?m)^", "> ") + "```",
                tagged("[0] "),
                tagged("[1,0]<stdout>:"),
                tagged("0: "),
                interleaved,
                interleaved.replaceAll("(?m)^", "[job@1,0]<stdout>: ")))
        .allSatisfy(
            text -> {
              assertThat(explain(text).runs())
                  .singleElement()
                  .usingRecursiveComparison()
                  .ignoringFields("title")
                  .isEqualTo(clean);
              assertThat(problemIds(text)).isEmpty();
            });
  }

  /** Returns the table as printed under a launcher that tags every flushed piece of a line. */
  private static String tagged(String tag) {
    return HEALTHY.replaceAll("(?m)^|(?<=sum {6}-1|\\.\\d\\d {6}0)(?= )", tag);
  }

  @Test
  void logLineRightAfterTheOperation() {
    String old = table(10, 20, 8, 32, 31).replace("      -1", "");
    String interleaved =
        old.replaceFirst(
            "(16777216 +4194304 +float +sum)", "$1" + NcclTestInputs.info("a", 0, "x"));
    assertThat(interleaved).isNotEqualTo(old);
    assertThat(problemIds(interleaved)).containsExactly("bandwidth-dip");
  }

  @Test
  void tableTruncatedAnywhereGivesNoFalseResults() {
    for (int length = 0; length < HEALTHY.length(); length++) {
      String cut = HEALTHY.substring(0, length);
      assertThat(explain(cut).runs())
          .map(RunSummary::peakBusbw)
          .isSubsetOf(null, 10.0, 20.0, 30.0, 32.0);
      assertThat(problemIds(cut)).isSubsetOf("run-unfinished");
    }
    String hung = BANNER + HEADER + rows(10, 20) + "    16777216   4194304   float   sum   -1";
    assertThat(finding("run-unfinished", hung).toString()).contains("after 4 MiB", "1:7: 16777216");
    assertThat(problemIds(HEALTHY.replace(FOOTER, ""))).isEmpty();
  }

  @Test
  void wrongValuesByCountOrBySummaryLine() {
    String counted =
        HEALTHY.replaceFirst("20.00 +0\n", "20.00 1.04858e+06\n").replace("\n", "\r\n");
    assertThat(finding("wrong-values", counted).evidence()).map(Line::line).containsExactly(8L);
    String old = "8 2 float sum 9.5 0.00 0.00 3e-02 9.5 0.00 0.00 1e-07\n";
    assertThat(problemIds(old + FOOTER)).isEmpty();
    assertThat(finding("wrong-values", old + FOOTER.replace("0 OK", "1 FAILED")).evidence())
        .hasSize(2);
  }

  @Test
  void dipIsAWarningUnlessItHasABenignCause() {
    String dip = table(10, 20, 8, 32, 31);
    assertThat(finding("bandwidth-dip", dip).toString())
        .contains("warning", "from 20.00 GB/s at 4 MiB to 8.00 GB/s at 16 MiB", "1:8: ", "1:9: ");
    assertThat(problemIds(table(10, 20, 15, 32, 31))).isEmpty();
    assertThat(
            List.of(
                dip.replace("device  1 [0x11]", "device  0 [0x10]"),
                dip.replaceAll("0x1.", "cpu"),
                dip.replaceFirst("8.00 +0\n", "30.00 0\n")))
        .allSatisfy(
            text -> assertThat(finding("bandwidth-dip", text).severity()).isEqualTo(Severity.INFO));
    assertThat(
            problemIds(
                HEALTHY.replace(FOOTER, rows(1, 2, 3, 4, 5).replace("float", "int8") + FOOTER)))
        .isEmpty();
  }

  @Test
  void unjoinedProcessesAreDetectedInAnyLineOrder() {
    String start = BANNER + deviceList("a") + HEADER;
    String other = BANNER + deviceList("b") + HEADER;
    String rest = rows(1, 2, 3, 4, 5) + FOOTER;
    assertThat(
            List.of(
                BANNER + BANNER + deviceList("a") + deviceList("b") + HEADER + HEADER + rest + rest,
                start + other + rest + rest,
                start + rest + other + rest,
                start + rows(1, 2, 3, 4, 5) + other + FOOTER + rest,
                HEALTHY.replaceAll("(?m)^", "[1,1]<stdout>:"),
                "mpirun -np 2 -H a,b all_reduce_perf -g 2\n" + HEALTHY.replace("101", "100")))
        .allSatisfy(text -> assertThat(problemIds(text)).containsExactly("unjoined"));
    assertThat(
            List.of(
                HEALTHY + HEALTHY,
                start + rest,
                BANNER + deviceList("a", "a") + "^C\n" + HEALTHY,
                "mpirun -np 1 all_reduce_perf -n 20 -g 2\n" + HEALTHY.replace("101", "100")))
        .allSatisfy(text -> assertThat(problemIds(text)).isEmpty());
  }

  @Test
  void runsOfOneCollectiveAreCompared() {
    List<RunSummary> runs =
        explain("all_reduce_perf\n" + HEALTHY, "reduce_perf\n" + HEALTHY + table(5, 40, 30, 32, 31))
            .runs();
    assertThat(runs.get(1).comparison()).isNull();
    assertThat(runs.get(2).comparison().speed()).isCloseTo(1, within(0.01));
    assertThat(runs.get(2).comparison().toString())
        .endsWith("run 1 over 5 sizes, from 0.50 at 1 MiB to 2.00 at 4 MiB");
  }

  @Test
  void jsonOnOneLineOrMany() {
    for (String text :
        List.of(JSON, "$ cat a.json\n" + JSON.replace("{\"", "{\n\"").replace(",\"", ",\n\""))) {
      RunSummary run = explain(text).runs().getFirst();
      assertThat(run.title()).contains("all_gather, 2 ranks");
      assertThat(run.benchmark().points())
          .containsExactly(new Point(8, 9.5, 0.5), new Point(16, 10, 0.75));
      assertThat(problemIds(text.replace("\"nwrong\":0.0", "\"nwrong\":3.0")))
          .containsExactly("wrong-values");
    }
    assertThat(explain(JSON + JSON.replace("bandwidth", "bandwidith")).runs())
        .extracting("benchmark.averageBusbw")
        .containsExactly(0.6, 0.6);
  }

  @Test
  void jsonMayBeginWithAnyOfItsKeys() {
    JsonObject whole = JsonParser.parseString(JSON).getAsJsonObject();
    for (String key : whole.keySet()) {
      JsonObject reordered = new JsonObject();
      reordered.add(key, whole.get(key));
      reordered.asMap().putAll(whole.asMap());
      assertThat(explain("" + reordered).runs()).as(key).map(RunSummary::rows).containsExactly(2);
    }
  }

  @Test
  void brokenJsonGivesItsLine() {
    assertThat(finding("unreadable-json", "\n" + JSON.substring(0, 300)).text())
        .startsWith("1:2: the JSON is cut short");
    assertThat(finding("unreadable-json", JSON.replace("\"size\":16", "\n\n\"size\":[]")).text())
        .startsWith("1:3: the JSON is broken");
    assertThat(explain("{\"version\": 2, \"name\": \"other\"}").findings()).isEmpty();
  }

  @Test
  void resultsPastTheLimitAreDroppedWithAWarning() {
    String many =
        each(1001, _ -> BANNER + FOOTER)
            + NcclTestInputs.warn("Bootstrap : no socket interface found");
    assertThat(explain(many).runs()).hasSize(1000);
    assertThat(problemIds(many)).containsExactly("no-interface", "too-many-results");
  }
}
