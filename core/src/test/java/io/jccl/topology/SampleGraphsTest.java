package io.jccl.topology;

import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Reads users' real graph files, which are kept next to the checkout and not in it. */
class SampleGraphsTest {
  @ParameterizedTest
  @CsvSource({
    "v100-cube-mesh-graph.xml, 0:6 1:6 2:6, 22 NVL, 0 3 2 1 5 6 7 4",
    "azure-ncv4-graph.xml, 0:2 1:4 2:4, 12 SYS, 0 1 2 3",
    "4gpu-hex-dev-graph.xml, 0:1 1:1 4:0 2:0 3:0, 10 SYS, 0 1 2 3"
  })
  void graphFilesAreParsed(String file, String channels, String speed, String firstRing) {
    List<GraphXml.AlgorithmGraph> graphs =
        GraphXml.read(InputFile.of(sample("graph-xml/" + file))).graphs();
    assertThat(graphs.stream().map(g -> g.id() + ":" + g.channels().size()).collect(joining(" ")))
        .isEqualTo(channels);
    GraphXml.AlgorithmGraph rings = graphs.getFirst();
    assertThat((int) rings.speed() + " " + rings.path()).isEqualTo(speed);
    assertThat(rings.channels().getFirst().stream().map(String::valueOf).collect(joining(" ")))
        .isEqualTo(firstRing);
  }

  @Test
  void searchMatchesNcclsBandwidthOnTheCubeMesh() {
    Topology mesh =
        Topology.fromXml(InputFile.of(sample("topo-xml/dump-v100-cube-mesh.xml"))).orElseThrow();
    Optional<GraphXml> nccl =
        GraphXml.find(InputFile.of(sample("graph-xml/v100-cube-mesh-graph.xml")));
    for (Optional<GraphXml> given : List.of(nccl, Optional.<GraphXml>empty())) {
      Channels rings = RingsAndTrees.of(mesh, mesh.allGpus(), given).rings();
      assertThat(rings.orders()).hasSize(6);
      assertThat(
              ChannelSearchTest.widthInNvLinks(rings, (a, b) -> mesh.route(a, b).nvLinks(), true))
          .isEqualTo(6);
    }
  }

  private static Path sample(String name) {
    Path file = Path.of(System.getProperty("jccl.root"), "../shared/samples", name);
    assumeTrue(Files.exists(file), "skipped: there is no ../shared/samples");
    return file;
  }
}
