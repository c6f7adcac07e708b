package io.jccl.cli.topo;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.jccl.topology.ChannelSearch;
import io.jccl.topology.Channels;
import io.jccl.topology.InputFile;
import io.jccl.topology.Topology;
import java.nio.file.Path;
import java.util.stream.IntStream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class GpuSubsetSelectorTest {
  /** The manual's example machine: eight V100s in a cube mesh. */
  private static final Path CUBE_MESH =
      Path.of(System.getProperty("jccl.root"), "docs/topology.xml");

  @ParameterizedTest
  @CsvSource({"2", "3", "4", "6"})
  void selectionMatchesExhaustiveSearch(int count) {
    Topology mesh = TopologyReader.read(InputFile.of(CUBE_MESH));
    double best =
        IntStream.range(0, 256)
            .filter(set -> Integer.bitCount(set) == count)
            .mapToObj(set -> mesh.allGpus().stream().filter(gpu -> (set >> gpu & 1) > 0).toList())
            .mapToDouble(gpus -> ChannelSearch.rings(mesh, gpus).weight())
            .max()
            .orElseThrow();
    Channels chosen = new GpuSubsetSelector(mesh).best(count);
    assertThat(chosen.orders().getFirst()).hasSize(count);
    assertThat(chosen.weight()).isCloseTo(best, within(1e-6));
  }
}
