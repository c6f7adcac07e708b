package io.jccl.topology;

import io.jccl.os.Affinity;
import io.jccl.settings.Settings;
import java.nio.file.Path;
import java.util.BitSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.SortedMap;
import java.util.TreeMap;

/**
 * Lists this machine's NUMA nodes, to place ranks that have no GPU. Unlike a {@link Topology}, it
 * includes nodes without devices, and does not initialize the NVIDIA driver.
 */
public final class NumaNodes {
  private final SortedMap<Integer, BitSet> cores = new TreeMap<>();

  NumaNodes(XmlElement topoFile, Sysfs sys) {
    for (Sysfs node : sys.resolve("devices/system/node").list()) {
      if (node.name().matches("node\\d{1,4}")) {
        add(Integer.parseInt(node.name().substring("node".length())), node.readText("cpumap"));
      }
    }
    topoFile
        .children("cpu")
        .forEach(cpu -> add(cpu.intAttribute("numaid", -1), cpu.attribute("affinity")));
  }

  /** Reads the nodes from sysfs. A node's entry in {@code NCCL_TOPO_FILE} takes precedence. */
  public static NumaNodes of(Settings settings) {
    return new NumaNodes(LocalTopology.fromFileOnly(settings), new Sysfs(Path.of("/sys")));
  }

  private void add(int node, String mask) {
    BitSet members = CpuSets.parse(CpuSets.maskToList(mask));
    if (node >= 0 && !members.isEmpty()) {
      cores.values().forEach(others -> others.andNot(members));
      cores.put(node, members);
    }
  }

  /** Returns the nodes on which the calling thread may run. */
  public List<Integer> allowedNodes() {
    BitSet usable = Affinity.get();
    return cores.entrySet().stream()
        .filter(node -> node.getValue().intersects(usable))
        .map(Map.Entry::getKey)
        .toList();
  }

  /** Returns the single node to which the calling thread is bound, if the machine has several. */
  public Optional<Integer> boundNode() {
    List<Integer> allowedNodes = allowedNodes();
    return cores.size() > 1 && allowedNodes.size() == 1
        ? Optional.of(allowedNodes.getFirst())
        : Optional.empty();
  }

  /** Binds the calling thread to the node that is assigned to a rank. */
  public CpuBinding bind(int rank, int size) {
    return new CpuBinding(coresOfRank(rank, size, Affinity.get()), false);
  }

  /**
   * Returns the cores of a rank's node. The usable cores are divided evenly among the ranks in
   * order, and each rank gets the node that holds the middle core of its share.
   */
  BitSet coresOfRank(int rank, int size, BitSet usable) {
    List<BitSet> nodeOfEachCore =
        cores.values().stream()
            .flatMap(node -> node.stream().filter(usable::get).mapToObj(_ -> node))
            .toList();
    return nodeOfEachCore.isEmpty()
        ? usable
        : nodeOfEachCore.get((2 * rank + 1) * nodeOfEachCore.size() / (2 * size));
  }
}
