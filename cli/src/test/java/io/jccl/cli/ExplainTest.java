package io.jccl.cli;

import static java.nio.charset.StandardCharsets.UTF_16;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.google.gson.JsonArray;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.jccl.cli.Jccl.Result;
import io.jccl.cli.nccl.NcclTestInputs;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Tests {@code jccl explain} as a command, and its HTML report in a browser. */
class ExplainTest {
  /** A script that measures the rendered page, and reports the results in the page's title. */
  private static final String PROBE =
      """
      <script>
      const all = selector => [...document.querySelectorAll(selector)];
      const inside = (a, b) => a.left >= b.left && a.right <= b.right && a.top >= b.top && a.bottom <= b.bottom;
      const box = element => element.getBoundingClientRect();
      document.title = [
        'curves', all('polyline').filter(line => box(line).width > 200).length,
        'dots', all('circle').length,
        'astray', all('svg text, circle').filter(e => !inside(box(e), box(e.ownerSVGElement))).length,
        'foreign', all('img, script, iframe, link, a').length - 1,
        'quoted', document.body.innerText.split('<img src=x onerror=').length - 1,
        'overflow', document.documentElement.scrollWidth > innerWidth].join(' ');
      </script>
      """;

  @TempDir Path folder;

  @Test
  void perfsTableJsonAndLogAgree() throws Exception {
    Path json = folder.resolve("perf.json");
    ProcessBuilder perf =
        Jccl.line("perf all_reduce --device cpu -g 2 -b 4K -e 64K -f 4 -w 0 -n 2 -J " + json);
    perf.environment().put("NCCL_DEBUG", "INFO");
    Path text = Files.writeString(folder.resolve("perf.txt"), Jccl.run(perf).out());

    Result result = Jccl.run(Jccl.line("explain --json - " + json).redirectInput(text.toFile()));
    JsonObject explained = JsonParser.parseString(result.out()).getAsJsonObject();
    JsonArray runs = explained.getAsJsonArray("runs");
    assertThat(runs)
        .hasSize(2)
        .allSatisfy(
            run ->
                assertThat("" + run).contains("all_reduce", "jccl 0.", "\"ranks\":2,\"rows\":3,"));
    assertThat("" + runs.get(0)).contains("\"ready\":2");
    assertThat(
            runs.get(1).getAsJsonObject().getAsJsonObject("comparison").get("speed").getAsDouble())
        .isBetween(0.99, 1.01);
    assertThat("" + explained.get("findings")).doesNotContain("\"warning\"", "\"error\"");
  }

  @Test
  void manualShowsWhatTheExamplesGive() throws Exception {
    Path root = Path.of(System.getProperty("jccl.root"));
    String command = "explain before.txt after.txt";
    String manual = Files.readString(root.resolve("docs/explain.md"));
    int start = manual.indexOf(command) + command.length();
    String[] pieces = manual.substring(start, manual.indexOf("```", start)).strip().split("…\n?");
    Result result =
        Jccl.run(Jccl.line(command).directory(root.resolve("examples/explain").toFile()));
    assertThat(pieces).hasSizeGreaterThan(1);
    assertThat(result.out()).containsSubsequence(pieces);
  }

  @Test
  @Tag("slow")
  void logOfFourTimesTheHeapIsStreamed() throws Exception {
    ProcessBuilder explain = Jccl.line("explain");
    explain.environment().put("JAVA_TOOL_OPTIONS", "-Xmx16m");
    Process process = explain.start();
    String lines =
        NcclTestInputs.info(
                "a",
                0,
                "Using network IB",
                "Channel 00/0 : 0[0] -> 1[1] via P2P/IPC",
                "AllReduce: opCount 1 count 8 [nranks=2]")
            + "step 100 loss 0.25\n"
            + NcclTestInputs.warn(
                "NET/IB : Got completion with error 12, opcode 0, len 0, vendor err 129");
    byte[] block = lines.repeat(1000).getBytes(UTF_8);
    try (OutputStream in = process.getOutputStream()) {
      for (int i = 0; i < 210; i++) {
        in.write(block);
      }
    }
    assertThat(210L * block.length).isGreaterThan(64L << 20);
    assertThat(Jccl.finish(process).out()).contains("[ib-timeout]", "210000 messages");
  }

  @Test
  void nonTextFileIsReported() throws Exception {
    Path log = Files.writeString(folder.resolve("a.log"), "NCCL INFO Using network IB", UTF_16);
    Result result = Jccl.run("explain " + log);
    assertThat(result.status()).isEqualTo(2);
    assertThat(result.err()).contains("a.log (it is binary, compressed or UTF-16)");
  }

  @Test
  void htmlOptionNeverOverwritesAnInput() throws Exception {
    Path log = Files.writeString(folder.resolve("a.log"), "kept");
    Result result = Jccl.run("explain --html " + log);
    assertThat(result.status()).isEqualTo(2);
    assertThat(result.err()).contains("would overwrite");
    assertThat(log).hasContent("kept");
  }

  @Test
  @Tag("slow")
  void browserShowsPlotsAndHostileTextIsEscaped() throws Exception {
    String evil = "</pre></title><img src=x onerror=\"alert(1)\"><script>a()</script>";
    Path input =
        Files.writeString(
            folder.resolve("<iframe>.txt"),
            NcclTestInputs.table(10, 20, 8, 32, 31).replace("NVIDIA", evil)
                + NcclTestInputs.table(1, 2, 3)
                + NcclTestInputs.warn(evil + "w".repeat(200)));
    Path page = folder.resolve("page.html");
    assertThat(Jccl.run(Jccl.command("explain", "--html", "" + page, "" + input)).status())
        .isZero();
    String html = Files.readString(page);
    assertThat(html).contains("default-src 'none'").doesNotContain("//", "url(", "<script");

    // The Content Security Policy is removed, because it would block the script and hide missing
    // escapes.
    Files.writeString(page, html.replaceFirst("<meta http-equiv.*", "") + PROBE);
    assertThat(Chromium.renderedDom(page))
        .contains("<title>curves 4 dots 16 astray 0 foreign 0 quoted 3 overflow false</title>");
  }
}
