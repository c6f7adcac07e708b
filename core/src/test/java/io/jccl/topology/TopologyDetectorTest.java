package io.jccl.topology;

import static java.util.Objects.requireNonNull;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.BitSet;
import java.util.stream.IntStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Runs detection on a fake {@code /sys}, with a stub C library in place of NVML. */
class TopologyDetectorTest {
  private static final String SWITCH = "pci0000:10/0000:10:01.0/0000:11:00.0/";
  private static final String NO_NVML = "libnone.so";

  @TempDir Path sys;

  @BeforeEach
  void createFakeSysfs() throws IOException {
    write("devices/system/node", "online=0-2", "node0/cpumap=0f", "node1/cpumap=f0");
    write("devices/system/node", "node2/cpumap=00"); // a node without cores
    pci("pci0000:10/0000:10:01.0", "0x060400", 0, 16);
    pci(SWITCH, "0x060400", 0, 16);
    pci(SWITCH + "0000:12:00.0", "0x060400", 0, 16);
    pci(SWITCH + "0000:12:00.0/0000:13:00.0", "0x030200", 0, 16);
    pci(SWITCH + "0000:12:01.0", "0x060400", 0, 8);
    pci(SWITCH + "0000:12:01.0/0000:14:00.0", "0x030200", 0, 16);
    Path adapter = pci(SWITCH + "0000:12:02.0/0000:15:00.0", "0x020700", 0, 16);
    write("class/infiniband/mlx5_0/ports/1", "state=4: ACTIVE", "rate=200 Gb/sec (4X HDR)");
    write("class/infiniband/mlx5_0/ports/2", "state=1: DOWN", "rate=2.5 Gb/sec (1X SDR)");
    Files.createSymbolicLink(sys.resolve("class/infiniband/mlx5_0/device"), adapter);
    Files.createDirectories(adapter.resolve("infiniband/mlx5_0"));
    Files.createSymbolicLink(write("class/net/ib0", "operstate=up").resolve("device"), adapter);
    Files.createSymbolicLink(
        write("class/net/eth0", "operstate=up", "speed=-1").resolve("device"),
        pci("pci0000:80/0000:80:01.0/0000:81:00.0", "0x020000", 1, 4));
    write("class/net/docker0", "operstate=up", "speed=10000");
  }

  @Test
  void sysfsAloneGivesTheTreeAndPorts() {
    Topology machine = detect("<system/>", NO_NVML).topology();
    assertThat(TestTopologies.rows(machine).getFirst()).isEqualTo("X PIX PIX PIX SYS");
    assertThat(machine.knowsNvLinks()).isFalse();
    assertThat(machine.gpus())
        .map(gpu -> gpu.pcie() + " " + gpu.node().cores())
        .containsExactly("PCIe 4.0 x16 0-3", "PCIe 4.0 x8 0-3");
    assertThat(machine.nics())
        .map(nic -> nic.name() + ":" + nic.port() + " " + nic.megabits() + " " + nic.state())
        .containsExactly("mlx5_0:1 200000 ACTIVE", "mlx5_0:2 2500 DOWN", "eth0:0 0 UP");
  }

  @Test
  void nvmlAddsActiveNvLinksAndADumpPreservesThem() throws Exception {
    LocalTopology local = detect("<system/>", compileNvmlStub());
    for (Topology machine :
        new Topology[] {local.topology(), TestTopologies.read(Xml.format(local.system()))}) {
      assertThat(TestTopologies.rows(machine).getFirst()).isEqualTo("X NV2 PIX PIX SYS");
      assertThat(machine.gpus()).map(Gpu::model).containsExactly("Model 0", "Model 1");
      assertThat(machine.knowsNvLinks()).isTrue();
      assertThat(ChannelSearch.rings(machine, machine.allGpus()).bandwidth().orElseThrow().rate())
          .hasValue(2 * 14.0625);
    }
  }

  @Test
  void fileOverridesDetectionAndAbsentDevicesArePruned() throws Exception {
    String file =
        """
        <system version="1"><cpu numaid="1">
          <pci busid="0000:14:00.0" link_width="2"/><pci busid="0000:99:00.0" class="0x030200"/>
        </cpu></system>
        """;
    assertThat(detect(file, compileNvmlStub()).topology().gpus())
        .map(gpu -> gpu.busId() + " " + gpu.pcie() + " " + gpu.node().cores())
        .containsExactly("0000:13:00.0 PCIe 4.0 x16 0-3", "0000:14:00.0 PCIe 4.0 x2 4-7");
  }

  @Test
  void aHiddenSysfsIsAnEmptyMachine() {
    Path none = sys.resolve("none");
    assertThat(LocalTopology.of(none, none, NO_NVML).topology().devices()).isEmpty();
  }

  @Test
  void ranksAreSpreadOverNumaNodesByUsableCores() {
    NumaNodes numa = new NumaNodes(XmlElement.root("system"), new Sysfs(sys));
    assertThat(firstCores(numa, 4, "0-7")).containsExactly(0, 0, 4, 4);
    assertThat(firstCores(numa, 4, "3-6")).containsExactly(0, 4, 4, 4);
    assertThat(firstCores(numa, 3, "5")).containsExactly(4, 4, 4);
    assertThat(firstCores(numa, 2, "20")).containsExactly(20, 20);
  }

  private static int[] firstCores(NumaNodes numa, int size, String usable) {
    BitSet cores = CpuSets.parse(usable);
    return IntStream.range(0, size)
        .map(r -> numa.coresOfRank(r, size, cores).nextSetBit(0))
        .toArray();
  }

  private LocalTopology detect(String file, String nvml) {
    return LocalTopology.of(write("given", "topo.xml=" + file).resolve("topo.xml"), sys, nvml);
  }

  private String compileNvmlStub() throws Exception {
    assumeTrue(Files.exists(Path.of("/usr/bin/gcc")), "needs gcc");
    Path source = sys.resolve("nvml.c");
    try (InputStream in = requireNonNull(getClass().getResourceAsStream("nvml.c"))) {
      Files.copy(in, source);
    }
    String library = sys + "/libnvml.so";
    Process gcc =
        new ProcessBuilder(
                "gcc", "-Wall", "-Werror", "-shared", "-fPIC", "-o", library, "" + source)
            .start();
    assertThat(gcc.getErrorStream()).isEmpty();
    assertThat(gcc.waitFor()).isZero();
    return library;
  }

  private Path pci(String path, String type, int node, int width) throws IOException {
    Path function =
        write(
            "devices/" + path,
            "class=" + type,
            "vendor=0x10de",
            "numa_node=" + node,
            "max_link_speed=16.0 GT/s PCIe",
            "max_link_width=" + width);
    Path byBus = Files.createDirectories(sys.resolve("bus/pci/devices"));
    Files.createSymbolicLink(byBus.resolve(function.getFileName()), function);
    return function;
  }

  /** Writes files that are given as {@code name=text}, and returns their directory. */
  private Path write(String folder, String... files) {
    try {
      for (String file : files) {
        Path path = sys.resolve(folder).resolve(file.split("=", 2)[0]);
        Files.createDirectories(path.getParent());
        Files.writeString(path, file.split("=", 2)[1] + "\n");
      }
    } catch (IOException e) {
      throw new AssertionError(e);
    }
    return sys.resolve(folder);
  }
}
