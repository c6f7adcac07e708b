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
 * This machine's NUMA nodes, for ranks that have no GPU to be near. Unlike a {@link Topology}, it
 * has those without devices too, and wakes no driver.
 */
public final class NumaNodes {
  private final SortedMap<Integer, BitSet> cores = new TreeMap<>();

  NumaNodes(XmlElement given, Sysfs sys) {
    for (Sysfs node : sys.at("devices/system/node").list()) {
      if (node.name().matches("node\\d{1,4}")) {
        add(Integer.parseInt(node.name().substring("node".length())), node.text("cpumap"));
      }
    }
    given.all("cpu").forEach(cpu -> add(cpu.number("numaid", -1), cpu.text("affinity")));
  }

  /** What {@code NCCL_TOPO_FILE} says of a node beats what Linux does. */
  public static NumaNodes of(Settings settings) {
    return new NumaNodes(LocalTopology.given(settings), new Sysfs(Path.of("/sys")));
  }

  private void add(int node, String mask) {
    BitSet members = CpuSets.parse(CpuSets.listOfMask(mask));
    if (node >= 0 && !members.isEmpty()) {
      cores.values().forEach(others -> others.andNot(members));
      cores.put(node, members);
    }
  }

  /** The nodes on which the calling thread may run. */
  public List<Integer> allowed() {
    BitSet usable = Affinity.get();
    return cores.entrySet().stream()
        .filter(node -> node.getValue().intersects(usable))
        .map(Map.Entry::getKey)
        .toList();
  }

  /** The node to which the calling thread is bound, if the machine has several. */
  public Optional<Integer> home() {
    List<Integer> allowed = allowed();
    return cores.size() > 1 && allowed.size() == 1
        ? Optional.of(allowed.getFirst())
        : Optional.empty();
  }

  /** Holds the calling thread to the node that a rank gets. */
  public CpuBinding bind(int rank, int size) {
    return new CpuBinding(share(rank, size, Affinity.get()), false);
  }

  /** The usable cores are dealt to the ranks in order, and each gets the node of its middle one. */
  BitSet share(int rank, int size, BitSet usable) {
    List<BitSet> ofEachCore =
        cores.values().stream()
            .flatMap(node -> node.stream().filter(usable::get).mapToObj(_ -> node))
            .toList();
    return ofEachCore.isEmpty()
        ? usable
        : ofEachCore.get((2 * rank + 1) * ofEachCore.size() / (2 * size));
  }
}
