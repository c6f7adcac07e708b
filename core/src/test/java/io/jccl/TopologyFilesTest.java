package io.jccl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.ThreadRanks;
import io.jccl.topology.GraphXml;
import io.jccl.topology.InputFile;
import io.jccl.topology.Topology;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests NCCL's four settings for topology and graph files, in jobs on host memory. */
class TopologyFilesTest {
  @TempDir Path folder;

  @ParameterizedTest
  @ValueSource(strings = {"aa", "ab"})
  void dumpsCanBeUsedAsInputAndAreNotRewrittenBySplit(String layout) {
    Path topo = folder.resolve("topo.xml");
    Path graph = folder.resolve("graph.xml");
    String dumpSettings = "NCCL_TOPO_DUMP_FILE=%s NCCL_GRAPH_DUMP_FILE=%s".formatted(topo, graph);
    LoopbackMachines.run(layout, dumpSettings, Communicator::barrier);
    int gpus = Topology.fromXml(InputFile.of(topo)).orElseThrow().gpus().size();
    assertThat(GraphXml.read(InputFile.of(graph)).graphs())
        .hasSize(2)
        .allMatch(each -> each.channels().stream().allMatch(order -> order.size() == gpus));

    String inputSettings = "NCCL_TOPO_FILE=%s NCCL_GRAPH_FILE=%s".formatted(topo, graph);
    LoopbackMachines.run(layout, inputSettings, Communicator::barrier);

    LoopbackMachines.run(
        layout,
        dumpSettings,
        comm -> {
          if (comm.rank() == 0) {
            Files.delete(topo);
          }
          comm.split(comm.rank(), 0).close();
        });
    assertThat(topo).doesNotExist();
  }

  @ParameterizedTest
  @ValueSource(strings = {"NCCL_TOPO_FILE", "NCCL_GRAPH_FILE"})
  void malformedFileFailsInit(String setting) throws Exception {
    String root = setting.contains("TOPO") ? "system" : "graphs";
    Path file = Files.writeString(folder.resolve("f.xml"), "<" + root + ">\n<cpu>\n</pci>");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Communicator.initAll(2, LoopbackMachines.config(setting + "=" + file)))
        .withMessageContaining(file + ":3: broken XML");
  }

  @Test
  void missingTopologyFileAndFailedDumpDoNotFailInit() {
    Path missingPath = folder.resolve("no/such.xml");
    ThreadRanks.run(
        2,
        LoopbackMachines.config(
            "NCCL_TOPO_FILE=%s NCCL_TOPO_DUMP_FILE=%s".formatted(missingPath, missingPath)),
        comm -> assertThat(comm.allGatherBytes(new byte[1])).hasSize(2));
  }
}
