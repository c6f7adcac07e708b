package io.jccl.net;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.jccl.net.InterfaceSelector.InterfaceEntry;
import io.jccl.net.InterfaceSelector.NetInterface;
import io.jccl.os.Affinity;
import io.jccl.os.Nvml;
import io.jccl.settings.Settings;
import io.jccl.topology.CpuBinding;
import io.jccl.topology.NumaNodes;
import java.math.BigInteger;
import java.net.InetAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.BitSet;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Checks the choice of interface with a topology file that splits this machine's cores into two
 * NUMA nodes. Nothing is sent to the made-up addresses.
 */
class NearestInterfaceTest {
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          1  | 25000 | ^lo        | 10.0.1.1
          0  | 25000 | ^lo        | 10.0.0.1
          -1 | 25000 | ^lo        | 10.0.0.1
          1  | 1000  | ^lo        | 10.0.0.1
          1  | ''    | ^lo        | 10.0.0.1
          1  | 25000 | left,right | 10.0.0.1
          1  | 25000 | ^right     | 10.0.0.1
          """)
  void boundRankPrefersAnEquallyGoodInterfaceOfItsNumaNode(
      int node, String speed, String ifname, String offered, @TempDir Path folder)
      throws Exception {
    BitSet cores = Affinity.get();
    assumeTrue(cores.cardinality() > 1, "needs two cores");
    assumeTrue(Nvml.gpus(Nvml.LIBRARY).isEmpty(), "with GPUs, made-up NICs are cut from the file");
    BigInteger all =
        cores.stream().boxed().reduce(BigInteger.ZERO, BigInteger::setBit, BigInteger::or);
    BigInteger left = all.clearBit(cores.length() - 1);
    Path file = folder.resolve("topo.xml");
    Files.writeString(
        file,
        """
        <system version="1">
          <cpu numaid="90" affinity="%x"><pci busid="00a1:01:00.0">
            <nic><net name="left" speed="25000"/></nic></pci></cpu>
          <cpu numaid="91" affinity="%x"><pci busid="00a1:02:00.0">
            <nic><net name="right" speed="%s"/></nic></pci></cpu>
        </system>
        """
            .formatted(left, all.xor(left), speed));
    Settings settings =
        Settings.of(Map.of("NCCL_TOPO_FILE", "" + file, "NCCL_SOCKET_IFNAME", ifname));
    List<InterfaceEntry> entries =
        IntStream.range(0, 2)
            .mapToObj(i -> new NetInterface(i == 0 ? "left" : "right", address("10.0." + i + ".1")))
            .map(nic -> new InterfaceEntry(nic, 24, true))
            .toList();

    int size = cores.cardinality();
    try (CpuBinding _ =
        node < 0 ? CpuBinding.none() : NumaNodes.of(settings).bind(node * (size - 1), size)) {
      assertThat(InterfaceSelector.nearest(address("10.0.0.1"), entries, settings))
          .isEqualTo(address(offered));
    }
    assertThat(Affinity.get()).isEqualTo(cores);
  }

  private static InetAddress address(String text) {
    return InetAddress.ofLiteral(text);
  }
}
