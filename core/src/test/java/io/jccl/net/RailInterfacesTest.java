package io.jccl.net;

import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.jccl.net.InterfaceSelector.InterfaceEntry;
import io.jccl.net.InterfaceSelector.NetInterface;
import io.jccl.os.Nvml;
import io.jccl.settings.Settings;
import java.net.InetAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Checks which interfaces carry a GPU's data. Nothing is sent to the made-up addresses. */
class RailInterfacesTest {
  /** The system lists them in this order. The nth has the address 10.0.n.1. */
  private static final List<String> INTERFACES =
      List.of("docker0", "admin", "far", "near1", "near0", "tunnel0", "bond0", "bond1");

  private static final String TOPOLOGY =
      """
      <system version="1"><cpu numaid="90">
        <pci busid="00a1:10:00.0" class="0x060400">
          <pci busid="00a1:11:00.0" class="0x030200"><gpu dev="0" sm="90"/></pci>
          <pci busid="00a1:12:00.0" class="0x030200"><gpu dev="1" sm="90"/></pci>
          <pci busid="00a1:13:00.0"><nic><net name="near0" speed="100000"/></nic></pci>
          <pci busid="00a1:14:00.0"><nic><net name="near1" speed="100000"/></nic></pci>
          <pci busid="00a1:15:00.0"><nic><net name="admin" speed="1000"/></nic></pci>
        </pci>
        <pci busid="00a1:20:00.0" class="0x060400">
          <pci busid="00a1:21:00.0" class="0x030200"><gpu dev="2" sm="90"/></pci>
          <pci busid="00a1:22:00.0"><nic><net name="far" speed="100000"/></nic></pci>
        </pci>
        <nic><net name="bond0" speed="200000"/></nic>
        <nic><net name="bond1" speed="2000"/></nic>
      </cpu></system>
      """;

  @TempDir Path folder;

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          ^lo          | 11 | 10.0.4.1 10.0.3.1          | 0 | 100000
          ^lo          | 12 | 10.0.4.1 10.0.3.1          | 1 | 100000
          ^lo          | 21 | 10.0.2.1                   | 0 | 100000
          ^lo          | 99 | 10.0.2.1 10.0.4.1 10.0.3.1 | 0 | 100000
          near,tunnel  | 99 | 10.0.4.1 10.0.3.1          | 0 | 100000
          near         | 21 | 10.0.4.1 10.0.3.1          | 2 | 100000
          far,admin    | 11 | 10.0.2.1                   | 0 | 100000
          """)
  void gpuTakesTheNearestOfTheFastestInterfacesThatLeadToOtherMachines(
      String ifname, int gpu, String addresses, int gpuIndex, int megabits) throws Exception {
    Settings settings = settings(ifname);
    assertThat(RailInterfaces.nearest(rails(settings), settings, "00a1:" + gpu + ":00.0"))
        .isEqualTo(new NearestAdapters(List.of(addresses.split(" ")), gpuIndex, megabits));
  }

  @ParameterizedTest
  @CsvSource({"bond, admin bond0", "vlan, admin bond0", "vxlan, ''", "bridge, ''"})
  void aListThatOnlyExcludesMakesNoTunnelOrBridgeARail(String type, String names) throws Exception {
    Path described = Files.createDirectory(folder.resolve("bond0"));
    Files.writeString(described.resolve("uevent"), "DEVTYPE=" + type + "\nINTERFACE=bond0\n");
    assertThat(rails(settings("^near,far")).stream().map(NetInterface::name).collect(joining(" ")))
        .isEqualTo(names);
  }

  @Test
  void aVlanOfARailIsNoFurtherRail() throws Exception {
    Path described = Files.createDirectories(folder.resolve("bond0/lower_far")).getParent();
    Files.writeString(described.resolve("uevent"), "DEVTYPE=vlan\n");
    assertThat(rails(settings("^near"))).map(NetInterface::name).containsExactly("admin", "far");
  }

  @Test
  void anInterfaceWithNoRateKeepsItsData() throws Exception {
    assertThat(rails(settings("^near,far"), "10.0.5.1")).isEmpty();
  }

  @Test
  void aBondKeepsItsDataIfTheHardwareBesideItIsSlower() throws Exception {
    assertThat(rails(settings("^lo"), "10.0.6.1")).isEmpty();
  }

  @Test
  void oneFastAdapterTakesTheDataFromASlowBond() throws Exception {
    assertThat(rails(settings("^near"), "10.0.7.1")).map(NetInterface::name).containsExactly("far");
  }

  private Settings settings(String ifname) throws Exception {
    assumeTrue(Nvml.gpus(Nvml.LIBRARY).isEmpty(), "with GPUs, made-up NICs are cut from the file");
    Path file = Files.writeString(folder.resolve("topo.xml"), TOPOLOGY);
    return Settings.of(Map.of("NCCL_TOPO_FILE", "" + file, "NCCL_SOCKET_IFNAME", ifname));
  }

  private List<NetInterface> rails(Settings settings) {
    return rails(settings, "10.0.1.1");
  }

  private List<NetInterface> rails(Settings settings, String control) {
    List<InterfaceEntry> entries =
        IntStream.range(0, INTERFACES.size())
            .mapToObj(
                i -> new NetInterface(INTERFACES.get(i), InetAddress.ofLiteral("10.0." + i + ".1")))
            .map(nic -> new InterfaceEntry(nic, 24, true))
            .toList();
    return RailInterfaces.rails(
        InterfaceSelector.forData(entries, settings),
        InetAddress.ofLiteral(control),
        settings,
        folder);
  }
}
