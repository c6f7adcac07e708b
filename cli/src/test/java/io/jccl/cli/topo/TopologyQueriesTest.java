package io.jccl.cli.topo;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.topology.Bandwidth;
import io.jccl.topology.Nic;
import io.jccl.topology.Topology;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class TopologyQueriesTest {
  @ParameterizedTest
  @CsvSource({"2, 2, 2", "4, 2, 6", "4, 4, 12", "4, 6, 18", "8, 12, 12", "16, 6, 6", "64, 18, 18"})
  void fullyConnectedRingsUseAllNvLinksOfAGpu(int gpus, int linksPerPair, int expectedWidth) {
    Topology machine = TestMatrices.read(TestMatrices.matrix(gpus, (_, _) -> linksPerPair));
    Bandwidth bandwidth = TopologyQueries.ringBandwidth(machine, machine.allGpus()).orElseThrow();
    assertThat(bandwidth.nvLinks()).isEqualTo(expectedWidth);
    assertThat(bandwidth.rate()).as("a matrix gives no rates").isEmpty();
  }

  @ParameterizedTest
  @CsvSource({"2, GPU0 to GPU1 (SYS)", "4, GPU1 to GPU2 (SYS) and others like it"})
  void withoutRatesTheFarthestHopIsTheLimit(int gpus, String limit) {
    Topology machine = TestMatrices.read(TestMatrices.matrix(gpus, (_, _) -> 0));
    assertThat(TopologyQueries.ringBandwidth(machine, machine.allGpus()).orElseThrow().bottleneck())
        .isEqualTo(limit);
  }

  @Test
  void bandwidthIsUnknownIfTheFileIsSilentOnNvLink() {
    Topology machine =
        TestMatrices.read(
            "<system><cpu><pci busid='1' class='0x03'/><pci busid='2'"
                + " class='0x03'/></cpu></system>");
    assertThat(machine.gpus()).hasSize(2);
    assertThat(TopologyQueries.ringBandwidth(machine, machine.allGpus())).isEmpty();
  }

  @Test
  void physicalNicBeatsAFasterBridge() {
    Topology machine =
        TestMatrices.read(
            """
            <system>
              <cpu numaid="1">
                <pci busid="0000:a0:00.0" class="0x030200"/>
                <nic><net name="br0" speed="10000"/></nic>
              </cpu>
              <cpu numaid="0"><pci busid="0000:11:00.0" class="0x020700"/></cpu>
            </system>
            """);
    assertThat(TopologyQueries.nearestNics(machine, machine.gpus().getFirst()))
        .map(Nic::name)
        .containsExactly("NIC0");
  }

  @Test
  void aPortThatIsDownIsNeverNearest() {
    Topology machine =
        TestMatrices.read(
            """
            <system><cpu>
              <pci busid="0000:13:00.0" class="0x030200"/>
              <pci busid="0000:15:00.0"><nic>
                <net name="mlx5_0" port="1" state="ACTIVE"/><net name="mlx5_0" port="2" state="DOWN"/>
              </nic></pci>
              <pci busid="0000:81:00.0"><nic><net name="eth0" state="UP"/></nic></pci>
            </cpu></system>
            """);
    assertThat(TopologyQueries.nearestNics(machine, machine.gpus().getFirst()))
        .containsExactly(machine.nics().getFirst());
  }
}
