package io.jccl.cli;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.jccl.cli.Jccl.Result;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class PerfTest {
  private static final Path MANUAL = Jccl.ROOT.resolve("docs/command-line.md");
  private static final String RESULT_COLUMNS = "  [ \\d.]{7}  [ \\d.]{6}  [ \\d.]{6}       0";

  @Test
  void printsTheDocumentedTable() throws Exception {
    Result result = Jccl.run("perf all_reduce_perf -b 8 -e 2M -f 8 -g 2");
    assertThat(result.status()).as(result.err()).isZero();
    List<String> lines = result.out().lines().map(String::stripTrailing).toList();
    List<String> headers =
        lines.stream().dropWhile(line -> !line.contains("out-of-place")).limit(3).toList();
    assertThat(headers).hasSize(3);
    assertThat(Files.readAllLines(MANUAL)).containsSequence(headers);
    assertThat(rows(result))
        .hasSize(7)
        .allMatch(
            row ->
                row.matches(
                    "[ \\d]{12}  [ \\d]{12}     float     sum      -1"
                        + RESULT_COLUMNS
                        + RESULT_COLUMNS));
    assertThat(rows(result).getLast()).startsWith("     2097152        524288");
    assertThat(lines)
        .containsSubsequence(
            "# Collective test starting: all_reduce_perf",
            "# nThread 1 nGpus 2 minBytes 8 maxBytes 2097152 step: 8(factor) warmup iters: 1 iters:"
                + " 20 agg iters: 1 validation: 1 graph: 0 unalign: 0",
            "# Using devices",
            "# Out of bounds values : 0 OK",
            "# Collective test concluded: all_reduce_perf");
    assertThat(result.out())
        .containsPattern("\n#  Rank  1 Group  0 Pid +\\d+ on +\\S+ device +\\d+ \\[.+] .+\n")
        .containsPattern("\n# Avg bus bandwidth    : [\\d.]+ \n");
  }

  @Test
  void processesJoinAndOnlyRankZeroPrints() throws Exception {
    Result result =
        Jccl.run(onTwoProcesses("alltoall -b 1K -e 2K -i 1K -w 0 --buffers shared --device cpu"));
    assertThat(result.status()).as(result.err()).isZero();
    assertThat(result.out())
        .containsOnlyOnce("Collective test starting")
        .contains("#  Rank  1 ", "# Device: cpu (");
    assertThat(rows(result))
        .hasSize(2)
        .allMatch(row -> row.matches(".*none      -1" + RESULT_COLUMNS + ".*    N/A"));
  }

  @Test
  void compressedSumsPassAndTheHeaderSaysSo() throws Exception {
    ProcessBuilder command =
        Jccl.line("perf reduce_scatter -g 3 -b 1K -e 16K -f 4 -w 0 -n 1 -o all --device cpu");
    command.environment().putAll(Map.of("JCCL_COMPRESSION", "bf16", "NCCL_SHM_DISABLE", "1"));
    Result result = Jccl.run(command);
    assertThat(result.status()).as(result.out() + result.err()).isZero();
    assertThat(result.out()).contains("# Compression: bf16 between 3 machines");
  }

  @Test
  void jsonHasTheDocumentedKeysAndNoSecret() throws Exception {
    ProcessBuilder command =
        onTwoProcesses("all_gather -t 2 -b 4K -e 4K -w 0 -n 5 -I 1 -K 1 --json");
    command
        .environment()
        .putAll(Map.of("NCCL_DEBUG", "INFO", "JCCL_SECRT", "hush", "TOKEN", "hush"));
    Result result = Jccl.run(command);
    assertThat(result.status()).as(result.err()).isZero();
    JsonObject document = JsonParser.parseString(result.out()).getAsJsonObject();
    Map<String, Set<String>> keys = new TreeMap<>();
    collectKeys("top level", document, keys);
    assertThat(keys).isEqualTo(documentedKeys());
    assertThat(document.get("env").toString()).contains("NCCL_DEBUG=INFO", "JCCL_SECRET=<secret>");
    assertThat(result.out()).doesNotContain("hush").doesNotContainPattern("\\p{XDigit}{64}");

    assertThat(document.getAsJsonObject("config").getAsJsonArray("devices")).hasSize(4);
    JsonObject inPlace =
        document.getAsJsonArray("results").get(0).getAsJsonObject().getAsJsonObject("in_place");
    double algBw = 4096 / inPlace.get("time").getAsDouble() / 1e3;
    assertThat(inPlace.get("alg_bw").getAsDouble()).isCloseTo(algBw, withinPercentage(0.01));
    assertThat(inPlace.get("bus_bw").getAsDouble())
        .isCloseTo(algBw * 3 / 4, withinPercentage(0.01));
  }

  @Test
  void keepsAJsonFileThatExists(@TempDir Path folder) throws Exception {
    Path old = Files.writeString(folder.resolve("result.json"), "old");
    Result result =
        Jccl.run(Jccl.line("perf reduce -b 8 -e 8 -w 0 -J result.json").directory(folder.toFile()));
    assertThat(result.out()).startsWith("# Writing JSON output to result.json.0\n");
    assertThat(rows(result)).hasSize(1);
    assertThat(old).hasContent("old");
    String text = Files.readString(folder.resolve("result.json.0"));
    assertThat(JsonParser.parseString(text).getAsJsonObject().getAsJsonArray("results")).hasSize(1);
  }

  @Test
  void tooLittleMemoryIsAClearError() throws Exception {
    Result machine = Jccl.run("perf all_reduce -e 100000G -g 2 --device cpu");
    ProcessBuilder smallHeap = Jccl.line("perf all_reduce -e 128M -g 2 --buffers array");
    smallHeap.environment().put("JDK_JAVA_OPTIONS", "-Xmx64m");
    for (Result result : List.of(machine, Jccl.run(smallHeap))) {
      assertThat(result.status()).isEqualTo(1);
      assertThat(result.err()).contains("too little memory", "--maxbytes").doesNotContain("\tat ");
    }
  }

  @Test
  void anEndlessRunStopsWhenItsOutputIsClosed() throws Exception {
    Process perf = Jccl.line("perf all_reduce -b 8 -e 8 -g 2 -w 0 -N 0").start();
    try {
      assertThat(perf.inputReader().lines().filter(line -> !line.startsWith("#")).limit(3))
          .hasSize(3);
      perf.getInputStream().close();
      assertThat(perf.waitFor()).isEqualTo(1);
    } finally {
      perf.destroy();
    }
  }

  private static ProcessBuilder onTwoProcesses(String arguments) {
    ProcessBuilder command = Jccl.command("run", "-n", "2", Jccl.COMMAND, "perf");
    command.command().addAll(List.of(arguments.split(" ")));
    return command;
  }

  private static List<String> rows(Result result) {
    return result.out().lines().filter(line -> !line.isEmpty() && !line.startsWith("#")).toList();
  }

  /**
   * Collects the keys of each JSON object, under the key of that object or of the array that
   * contains it.
   */
  private static void collectKeys(String name, JsonElement value, Map<String, Set<String>> keys) {
    if (value.isJsonArray()) {
      value.getAsJsonArray().forEach(element -> collectKeys(name, element, keys));
    } else if (value.isJsonObject()) {
      keys.put(name, new TreeSet<>(value.getAsJsonObject().keySet()));
      value.getAsJsonObject().asMap().forEach((key, inner) -> collectKeys(key, inner, keys));
    }
  }

  /**
   * Reads the same map of keys from the manual's table, ignoring the alternative keys in
   * parentheses.
   */
  private static Map<String, Set<String>> documentedKeys() throws IOException {
    Map<String, Set<String>> keys = new TreeMap<>();
    Files.readAllLines(MANUAL).stream()
        .dropWhile(line -> !line.equals("| Object | Keys |"))
        .skip(2)
        .takeWhile(line -> line.startsWith("|"))
        .map(line -> line.replaceAll("\\(.*?\\)", "").split("\\|", -1))
        .forEach(
            cells -> {
              Set<String> inner = new TreeSet<>();
              Pattern.compile("`(\\w+)`")
                  .matcher(cells[2])
                  .results()
                  .forEach(key -> inner.add(key.group(1)));
              for (String name : cells[1].replace("`", "").strip().split(", ", -1)) {
                keys.put(name, inner);
              }
            });
    return keys;
  }
}
