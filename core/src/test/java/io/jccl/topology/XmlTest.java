package io.jccl.topology;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.junit.jupiter.api.Named.named;

import io.jccl.settings.PathType;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import org.junit.jupiter.api.Named;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;

/** Tests the parsing of NCCL's topology and graph files. */
class XmlTest {
  private static final String CLOUD =
      """
      <system version="1">
        <cpu numaid="1" affinity="000000ff,00000000">
          <pci busid="0000:A0:00.0" class="0x030200"/>
        </cpu>
        <cpu numaid="0" affinity="0f">
          <pci busid="ffff:ff:01.0" class="0x060400">
            <pci busid="ffff:ff:02.0" class="0x060400">
              <pci busid="0000:10:00.0" class="0x030200"/>
              <pci busid="0000:11:00.0" class="0x020700"/>
            </pci>
            <pci busid="0000:20:00.0" class="0x030200"/>
          </pci>
          <pci busid="0000:30:00.0" class="0x030200" link_speed="" link_width="0"/>
        </cpu>
      </system>
      """;

  static Stream<Named<String>> pastes() {
    return Stream.of(
        named("clean", CLOUD),
        named("Windows", "\uFEFF<?xml version=\"1.0\"?>\r\n" + CLOUD.replace("\n", "\r\n")),
        named("prompts", "$ cat <topo.xml\n" + CLOUD + "$ exit"),
        named("comments", "<!-- <system> ---- -->" + CLOUD.replace("</cpu>", "<!-- & --></cpu>")),
        named("mpirun", CLOUD.replace(" class", "\n class").replaceAll("(?m)^", "[1,0]<stdout>:")),
        named("two ranks", CLOUD.replaceAll("(?m)^.+", "[1,0]<stdout>:$0\n[1,1]<stdout>:$0")),
        named("pdsh", CLOUD.replaceAll("(?m)^.+", "node-1: $0\nnode-2: $0")),
        named("unknown parts", CLOUD.replace("</cpu>", "<novel a=\"1\"/></cpu>")));
  }

  @ParameterizedTest
  @MethodSource("pastes")
  void pathsFollowFromTheNesting(String text) {
    Topology machine = TestTopologies.read(text);
    assertThat(TestTopologies.rows(machine))
        .containsExactly(
            "X PXB PHB SYS PIX",
            "PXB X PHB SYS PXB",
            "PHB PHB X SYS PHB",
            "SYS SYS SYS X SYS",
            "PIX PXB PHB SYS X");
    assertThat(machine.gpus().getLast().node().cores()).isEqualTo("32-39");
    assertThat(machine.pathType("00000000:A0:00.0", "10:00.0")).contains(PathType.SYS);
    assertThat(machine.pathType("0000:99:00.0", "0000:10:00.0")).isEmpty();
    assertThat(machine.knowsNvLinks()).isFalse();
  }

  @Test
  void anInterfaceIsAsNearAsItsRdmaAdapter(@TempDir Path sys) throws Exception {
    Files.createDirectories(sys.resolve("class/net/left/device/infiniband/mlx5_0"));
    Files.createDirectories(sys.resolve("class/net/right/device/infiniband/mlx5_1"));
    String node =
        "<cpu numaid='%1$d'><pci busid='0000:1%1$d:00.0'><nic><net name='mlx5_%1$d'"
            + " speed='100000'/></nic></pci></cpu>";
    Topology machine =
        TestTopologies.read("<system>" + node.formatted(0) + node.formatted(1) + "</system>");
    assertThat(Stream.of(0, 1, 2))
        .map(
            numaNode ->
                machine.nearestInterface(List.of("left", "right"), numaNode, new Sysfs(sys)))
        .containsExactly("left", "right", "left");
  }

  @Test
  void interleavedFilesWithoutRankTagsAreRejected() {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> TestTopologies.read(CLOUD.replaceAll("(?m)^.+", "$0\n$0")))
        .withMessageContaining(":2: a second <system> begins");
  }

  @Test
  void misplacedElementsAreReported() {
    Topology machine =
        TestTopologies.read(
            "<system><gpu dev='0'/><cpu><gpu dev='1'/><net name='a'/></cpu></system>");
    assertThat(machine.devices()).isEmpty();
    assertThat(machine.notes())
        .map(note -> note.replaceFirst(";.*", ""))
        .containsExactly("<gpu> belongs in <pci>", "<net> belongs in <nic>");
  }

  @Test
  void devicesWithoutAClassAreNotGuessed() {
    Topology machine = TestTopologies.read(CLOUD.replaceAll(" class=\"\\w+\"", ""));
    assertThat(machine.devices()).isEmpty();
    assertThat(machine.unidentified()).hasSize(5);
  }

  @Test
  void switchLinksConnectAllGpusAndSelfLinksNone() {
    String toItself =
        TestTopologies.xml(4, (_, _) -> 0)
            .replaceAll("(busid=\"(.*?)\".*sm=\"70\">)", "$1<nvlink target=\"$2\" count=\"12\"/>");
    assertThat(TestTopologies.rows(TestTopologies.read(toItself)).getFirst())
        .startsWith("X PHB SYS SYS");
    Topology switched =
        TestTopologies.read(toItself.replace(" count", " tclass=\"0x068000\" count"));
    assertThat(TestTopologies.rows(switched).getFirst()).startsWith("X NV12 NV12 NV12");
    assertThat(ChannelSearch.rings(switched, switched.allGpus()).bandwidth().orElseThrow().rate())
        .hasValue(300);
  }

  @Test
  void aBridgeUnderEveryCpuIsListedOnce() {
    String bridge = "<nic><net name=\"br0\" speed=\"10000\"/></nic></cpu>";
    Topology machine = TestTopologies.read(CLOUD.replace("</cpu>", bridge));
    assertThat(machine.nics()).map(Nic::name).containsExactly("NIC0", "br0");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '"',
      textBlock =
          """
          <system>~<cpu>~<pci busid='1'>                    | :3: the XML is cut short
          <system>~<cpu>~</pci></system>                    | :3: broken XML
          <system version='2'/>                             | :1: <system> has version="2"
          <system>~<cpu numaid='one'/></system>             | :2: <cpu> has numaid="one"
          <system><cpu>~<pci/></cpu></system>               | :2: <pci> has no busid
          <system><cpu><pci busid='1' class='0x03'/>~<pci busid='1' class='0x03'/></cpu></system> | :2: a second GPU
          """)
  void badInputNamesTheLineAndCause(String lines, String message) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> TestTopologies.read(lines.replace('~', '\n')))
        .withMessageStartingWith("topology" + message);
  }

  @Test
  void entitiesAreNotFetchedOrExpanded(@TempDir Path folder) throws Exception {
    Path other = Files.writeString(folder.resolve("other.xml"), "<cpu numaid=\"5\"/>");
    for (String entity : List.of("SYSTEM \"" + other.toUri() + "\"", "\"<cpu/>\"")) {
      String text = "<!DOCTYPE system [<!ENTITY e " + entity + ">]>\n<system>&e;</system>";
      assertThatIllegalArgumentException()
          .isThrownBy(() -> TestTopologies.read(text))
          .withMessageContainingAll(":2: broken XML", "not declared");
    }
  }

  @Test
  void limitsAreEnforced() {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> TestTopologies.read("<system>" + "<pci>".repeat(100_000)))
        .withMessageContaining("over 32 deep");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> TestTopologies.read("<system>" + "<cpu/>".repeat(20_000)))
        .withMessageContaining("over 20000 elements");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> TestTopologies.read(TestTopologies.xml(66, (_, _) -> 0)))
        .withMessageContaining("over 64 GPUs");
  }

  @Test
  void messagesHaveNoControlCharacters() {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> TestTopologies.read("<system><cpu numaid='a&#x9b;2J&#10;b'/></system>"))
        .withMessageContaining("a?2J?b");
  }

  @Test
  void aDumpedGraphGivesTheSameChannels() {
    Topology machine =
        TestTopologies.read(TestTopologies.xml(12, (a, b) -> Math.abs(a - b) % 10 == 1 ? 2 : 0));
    RingsAndTrees found = RingsAndTrees.of(machine, machine.allGpus(), Optional.empty());
    String text = GraphXml.format(machine, found);
    assertThat(text)
        .startsWith("<graphs version=\"1\">")
        .contains("nchannels=\"4\" speedintra=\"20.0\"", "typeintra=\"NVL\"", "dev=\"0xb\"");
    Optional<GraphXml> file = GraphXml.find(new InputFile("graph", text));
    assertThat(RingsAndTrees.of(machine, machine.allGpus(), file)).isEqualTo(found);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '"',
      textBlock =
          """
          <graph/>                                                            | <graph> has no id
          <graph id='0' nchannels='2'><channel><gpu dev='0'/></channel></graph> | expected 1,
          <graph id='0'><channel><gpu dev='0'/><gpu dev='0'/></channel></graph> | every GPU once
          <graph id='0'><channel><gpu dev='x'/></channel></graph>             | a whole number
          <graph id='0' speedintra='fast'/>                                   | expected a number
          """)
  void badGraphsNameTheLineAndCause(String graph, String cause) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> GraphXml.read(new InputFile("g", "<graphs>\n" + graph + "</graphs>")))
        .withMessageStartingWith("g:2: ")
        .withMessageContaining(cause);
  }
}
