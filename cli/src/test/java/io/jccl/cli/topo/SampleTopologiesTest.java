package io.jccl.cli.topo;

import static java.util.stream.Collectors.counting;
import static java.util.stream.Collectors.groupingBy;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.jccl.topology.InputFile;
import io.jccl.topology.Nic;
import io.jccl.topology.Topology;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.TreeMap;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Reads users' real topology files, which are kept next to the checkout and not in it. */
class SampleTopologiesTest {
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          topo-xml/azure-ndv2.xml             | 8 | 1  | {PHB=12, SYS=16}          | 0001:00 0002:00 PHB, 0001:00 0005:00 SYS, GPU0 NIC0 PHB
          topo-xml/azure-ndv4.xml             | 8 | 8  | {PIX=4, SYS=24}           | 0003:00 0004:00 PIX, 0003:00 0103:00 PIX, 0003:00 0001:00 SYS
          topo-xml/azure-ncv4.xml             | 4 | 1  | {SYS=6}                   | GPU3 eth0 SYS
          topo-xml/aws-p4d.xml                | 8 | 4  | {PIX=4, PHB=8, SYS=16}    | 10:1c 10:1d PIX, 10:1c 10:1b PIX, 10:1c 20:1c PHB, 10:1c 90:1c SYS
          topo-xml/oci-h100.xml               | 8 | 16 | {NV18=28}                 | GPU0 mlx5_18 PXB, GPU0 mlx5_26 PHB, GPU0 mlx5_32 SYS
          topo-xml/dump-v100-cube-mesh.xml    | 8 | 3  | {NV2=8, NV1=8, SYS=12}    | GPU0 GPU1 NV1, GPU0 GPU2 NV1, GPU0 GPU3 NV2, GPU0 GPU4 NV2, GPU0 GPU5 SYS
          topo-xml/dump-4090-virtual-nics.xml | 4 | 16 | {SYS=6}                   | GPU3 GPU4 SYS
          smi-topo/dgx1-indented.txt          | 8 | 4  | {NV2=8, NV1=8, SYS=12}    | GPU0 GPU1 NV1, GPU0 GPU3 NV2, GPU0 GPU5 SYS, GPU0 mlx5_0 PIX, GPU0 mlx5_1 PHB
          smi-topo/a100-17nic-spaces.txt      | 8 | 17 | {NV12=28}                 | GPU0 mlx5_2 PXB, GPU0 NIC3 PXB, GPU0 NIC4 SYS, GPU7 mlx5_bond_0 SYS
          smi-topo/nv18-10nic-ansi.txt        | 8 | 10 | {NV18=28}                 | GPU0 NIC3 PIX, GPU1 NIC5 PIX, GPU2 NIC4 PIX, GPU3 NIC2 PIX, GPU7 NIC6 PIX
          smi-topo/8gpu-nv4-pairs.txt         | 8 | 2  | {NV4=4, NODE=8, SYS=16}   | GPU6 GPU7 NV4, GPU0 GPU2 NODE, GPU0 GPU4 SYS, GPU6 NIC1 PHB
          smi-topo/4090-pcie-only.txt         | 8 | 0  | {PHB=4, NODE=12, SYS=12}  | GPU0 GPU5 NODE, GPU5 GPU6 SYS
          smi-topo/2gpu-nv2-no-legend.txt     | 2 | 0  | {NV2=1}                   | GPU0 GPU1 NV2
          """)
  void devicesAndPaths(String file, int gpus, int nics, String pairs, String paths) {
    Topology machine = TopologyReader.read(sample(file));
    assertThat(machine.gpus()).hasSize(gpus);
    assertThat(machine.nics()).hasSize(nics);
    assertThat(
            machine.allGpus().stream()
                .flatMap(a -> IntStream.range(0, a).mapToObj(b -> machine.route(a, b)))
                .collect(groupingBy(route -> route, TreeMap::new, counting()))
                .toString())
        .isEqualTo(pairs);
    for (String path : paths.split(", ", -1)) {
      String[] words = path.split(" ", -1);
      assertThat("" + machine.route(find(machine, words[0]), find(machine, words[1])))
          .as(path)
          .isEqualTo(words[2]);
    }
  }

  @ParameterizedTest
  @CsvSource({
    "smi-topo/nv18-10nic-ansi.txt, 3, mlx5_0 mlx5_1 mlx5_2",
    "smi-topo/nv18-10nic-ansi.txt, 7, mlx5_6",
    "topo-xml/dump-v100-cube-mesh.xml, 0, enp1s0f0",
    "topo-xml/dump-4090-virtual-nics.xml, 0, enp34s0f0"
  })
  void nearestNics(String file, int gpu, String names) {
    Topology machine = TopologyReader.read(sample(file));
    assertThat(TopologyQueries.nearestNics(machine, machine.gpus().get(gpu)))
        .map(Nic::name)
        .containsExactly(names.split(" ", -1));
  }

  @Test
  void partialAndWrongFiles() {
    Topology partial = TopologyReader.read(sample("topo-xml/aws-g5.xml"));
    assertThat(partial.devices()).isEmpty();
    assertThat(partial.unidentified()).hasSize(9);
    assertThatIllegalArgumentException()
        .isThrownBy(() -> TopologyReader.read(sample("smi-topo/p2p-matrix-not-topo-m.txt")))
        .withMessageContaining("topo -p2p");
  }

  /** Finds a device by its label, its name or a part of its bus id. */
  private static int find(Topology machine, String word) {
    return machine.devices().stream()
        .filter(
            device ->
                device.label().equals(word)
                    || device.busId().contains(word)
                    || (device instanceof Nic nic && nic.name().equals(word)))
        .map(machine.devices()::indexOf)
        .findFirst()
        .orElseThrow();
  }

  private static InputFile sample(String name) {
    Path file = Path.of(System.getProperty("jccl.root"), "../shared/samples", name);
    assumeTrue(Files.exists(file), "skipped: there is no ../shared/samples");
    return InputFile.of(file);
  }
}
