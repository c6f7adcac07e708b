package io.jccl.cli;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.jccl.cli.topo.NetworkPath;
import io.jccl.cli.topo.TextReport;
import io.jccl.cli.topo.TopologyAnalysis;
import io.jccl.cli.topo.TopologyReader;
import io.jccl.os.Affinity;
import io.jccl.settings.Settings;
import io.jccl.topology.InputFile;
import io.jccl.topology.Topology;
import java.math.BigInteger;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class TopoTest {
  private static final Path EXAMPLE = Jccl.ROOT.resolve("docs/topology.xml");

  private static final String PAIRS =
      """
            GPU0 GPU1 GPU2 GPU3 NIC0 CPU Affinity
      GPU0  X    SYS  NV4  SYS  PIX  0-7
      GPU1  SYS  X    SYS  NV4  SYS  8-15
      GPU2  NV4  SYS  X    SYS  PHB  0-7
      GPU3  SYS  NV4  SYS  X    SYS  8-15
      NIC0  PIX  SYS  PHB  SYS  X
      NIC0: mlx5_0
      """;

  /** A script that counts layout defects in the browser, and reports them in the page's title. */
  private static final String PROBE =
      """
      <script>
      const all = name => [...document.querySelectorAll(name)], box = e => e.getBoundingClientRect();
      const holds = (a, b) => a.left <= b.left && b.right <= a.right && a.top <= b.top && b.bottom <= a.bottom;
      const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
      const clashes = es => es.filter(a => es.some(b => a !== b && meet(box(a), box(b)))).length;
      const spilt = all('text').filter(t => !holds(box(t.parentNode.querySelector('rect')), box(t)));
      document.title = `links ${all('.count').length} spilt ${spilt.length}`
        + ` clashes ${clashes(all('g rect')) + clashes(all('text'))}`
        + ` foreign ${all('svg :not(style,rect,path,g,text)').length}`
        + ` quoted ${all('text').filter(t => t.textContent.includes('<a>&')).length}`;
      </script>
      """;

  @TempDir Path folder;

  @Test
  void theManualShowsWhatIsPrintedAndDrawn() throws Exception {
    Path drawing = folder.resolve("drawing.svg");
    Jccl.Result result =
        Jccl.run(
            Jccl.command("topo", "topology.xml", "--svg", "" + drawing)
                .directory(Jccl.ROOT.resolve("docs").toFile()));
    assertThat(result.out()).contains("6 rings");
    assertThat(Jccl.ROOT.resolve("docs/topology.md")).content().contains(result.out());
    assertThat(drawing).hasSameTextualContentAs(Jccl.ROOT.resolve("docs/topology.svg"));
  }

  @Test
  void jsonFromStandardInputKeepsBridgedPairsTogether() throws Exception {
    Path input = Files.writeString(folder.resolve("smi.txt"), PAIRS);
    Jccl.Result result = Jccl.run(Jccl.line("topo - --json -k 2").redirectInput(input.toFile()));
    JsonObject json = JsonParser.parseString(result.out()).getAsJsonObject();
    assertThat(json.getAsJsonArray("gpus").get(3).toString()).startsWith("{\"name\":\"GPU3\"");
    assertThat(json.get("nics").toString()).startsWith("[{\"name\":\"mlx5_0\"");
    assertThat(json.get("matrix").toString())
        .startsWith("[[\"X\",\"SYS\",\"NV4\",\"SYS\",\"PIX\"]");
    assertThat(json.get("rings").toString())
        .as("one each way, which takes both slots of a pair")
        .isEqualTo("[[0,2,1,3],[0,3,1,2]]");
    assertThat(json.get("bandwidth").toString()).contains("\"gbPerSecond\":null", "SYS");
    assertThat(json.get("best").toString()).contains("\"gpus\":[0,2]", "\"nvLinks\":4");
  }

  @ParameterizedTest
  @CsvSource({
    "NV1, NV1, NV1, full: every pair",
    "NV1, SYS, NV1, ring: each GPU",
    "NV4, SYS, SYS, hybrid: GPUs are bridged in pairs",
    "PIX, SYS, SYS, PCIe only"
  })
  void connectivityIsClassifiedPairByPair(String near, String across, String far, String kind) {
    String matrix =
        "GPU0 GPU1 GPU2 GPU3\nGPU0 X a b c\nGPU1 a X c b\nGPU2 b c X a\nGPU3 c b a X"
            .replace("a", near)
            .replace("b", across)
            .replace("c", far);
    assertThat(report(matrix)).containsPattern("Wiring +" + kind);
  }

  @Test
  void fileWithoutNvLinkInformationGivesUnknownWiring() throws Exception {
    String cloud = Files.readString(EXAMPLE).replaceAll("(?s)<gpu .*?</gpu>", "");
    assertThat(report(cloud))
        .containsPattern("Wiring +unknown")
        .containsPattern("Bandwidth +unknown, since NVLink may join");
  }

  @Test
  void aNarrowSlotIsPointedOut() throws Exception {
    String narrow = Files.readString(EXAMPLE).replaceFirst("(0x030200.*width=\")16", "$14");
    assertThat(report(narrow)).contains("GPU0 has PCIe 3.0 x4, where GPU1 has PCIe 3.0 x16.");
  }

  @Test
  void thisMachineIsShownAndDumped() throws Exception {
    Path dump = folder.resolve("dump.xml");
    ProcessBuilder command = Jccl.line("topo");
    command.environment().put("NCCL_TOPO_DUMP_FILE", "" + dump);
    Jccl.Result result = Jccl.run(command);
    String inventory = report(Files.readString(dump)).lines().findFirst().orElseThrow();
    assertThat(result.out()).startsWith("This machine" + inventory).contains("Between machines: ");
  }

  @ParameterizedTest
  @CsvSource({
    "NCCL_IB_DISABLE, 1, 'TCP, since NCCL_IB_DISABLE=1 is set.'",
    "NCCL_IB_HCA, none, 'TCP, since there is no usable RDMA port. RDMA: NCCL_IB_HCA=none names'"
  })
  void thePathToOtherMachinesIsGivenWithItsReason(String setting, String value, String path) {
    assertThat(String.join(" ", NetworkPath.of(Settings.of(Map.of(setting, value)))))
        .startsWith("Between machines: " + path);
  }

  @Test
  void aGpuThatLostItsNvLinksIsPointedOut() {
    String matrix =
        """
             GPU0 GPU1 GPU2 GPU3
        GPU0 X    NV18 NV18 SYS
        GPU1 NV18 X    NV18 SYS
        GPU2 NV18 NV18 X    SYS
        GPU3 SYS  SYS  SYS  X
        """;
    assertThat(report(matrix)).contains("GPU3 has 0 NVLinks to the switches, where GPU0 has 18");
  }

  @ParameterizedTest
  @CsvSource({
    "FILE -k 5, cannot choose 5 of 4 GPUs",
    "--svg FILE, would overwrite",
    "FILE --graph FILE, expected NCCL's graph XML",
    "FILE.none, cannot read"
  })
  void badArgumentsLeaveTheInputFileIntact(String arguments, String message) throws Exception {
    Path input = Files.writeString(folder.resolve("smi.txt"), PAIRS);
    Jccl.Result result = Jccl.run("topo " + arguments.replace("FILE", "" + input));
    assertThat(result.status()).isEqualTo(2);
    assertThat(result.err()).contains(message).hasLineCount(1);
    assertThat(input).hasContent(PAIRS);
  }

  @Test
  @Tag("slow")
  void drawingFitsInABrowserAndHostileTextIsEscaped() throws Exception {
    String hostile =
        Files.readString(EXAMPLE).replace("mlx5_0", "&lt;a>&amp;&#x9b;" + "w".repeat(99));
    assertThat(report(hostile)).contains("<a>&?w").doesNotContain("\u009b");
    Path input = Files.writeString(folder.resolve("<a>&.xml"), hostile);
    String drawing = Jccl.run(Jccl.command("topo", "" + input, "--svg")).out();
    Path page = Files.writeString(folder.resolve("page.html"), drawing + PROBE);
    assertThat(Chromium.renderedDom(page))
        .contains("<title>links 16 spilt 0 clashes 0 foreign 0 quoted 2</title>");
  }

  @Test
  void runBindsEachRankToANumaNode() throws Exception {
    int[] cores = Affinity.get().stream().limit(2).toArray();
    assumeTrue(cores.length == 2, "needs two cores");
    Path file =
        Files.writeString(
            folder.resolve("topo.xml"),
            "<system><cpu numaid='90' affinity='%x'/><cpu numaid='91' affinity='%x'/></system>"
                .formatted(BigInteger.ZERO.setBit(cores[0]), BigInteger.ZERO.setBit(cores[1])));
    String show = "echo $JCCL_RANK $(grep Cpus_allowed_list /proc/self/status | cut -f2)";
    ProcessBuilder command = Jccl.command("run", "-n", "4", "--bind-numa", "sh", "-c", show);
    command.command().addAll(0, List.of("taskset", "-c", cores[0] + "," + cores[1]));
    command.environment().put("NCCL_TOPO_FILE", "" + file);
    assertThat(Jccl.run(command).out().lines())
        .containsExactlyInAnyOrder(
            "0 " + cores[0], "1 " + cores[0], "2 " + cores[1], "3 " + cores[1]);
  }

  private static String report(String file) {
    Topology topology = TopologyReader.read(new InputFile("topology", file));
    return TextReport.of(TopologyAnalysis.of("", topology, Optional.empty(), List.of()));
  }
}
