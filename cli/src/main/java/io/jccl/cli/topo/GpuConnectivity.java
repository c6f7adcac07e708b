package io.jccl.cli.topo;

import io.jccl.topology.Route;
import io.jccl.topology.Topology;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/**
 * Classifies how the GPUs are connected, from the path of each pair.
 *
 * @param kind full, ring, hybrid, PCIe only, unknown, or none for fewer than two GPUs
 * @param pairs how many pairs have each kind of path, nearest first
 */
record GpuConnectivity(String kind, String description, Map<Route, Integer> pairs) {
  static GpuConnectivity of(Topology topology) {
    List<Integer> gpus = topology.allGpus();
    Map<Route, Integer> pairs = new TreeMap<>();
    for (int a : gpus) {
      gpus.subList(0, a).forEach(b -> pairs.merge(topology.route(a, b), 1, Integer::sum));
    }
    List<Integer> degrees =
        gpus.stream().map(gpu -> nvLinkPeers(topology, gpu).size()).distinct().toList();
    int degree = degrees.size() == 1 ? degrees.getFirst() : -1;
    if (gpus.size() < 2) {
      return new GpuConnectivity(topology.unidentified().isEmpty() ? "none" : "unknown", "", pairs);
    } else if (!topology.knowsNvLinks()) {
      return new GpuConnectivity(
          "unknown", "there is no NVLink information, so only PCIe is shown", pairs);
    } else if (degree == 0) {
      return new GpuConnectivity("PCIe only", "no pair has NVLink", pairs);
    } else if (degree == gpus.size() - 1) {
      boolean switched = topology.gpus().getFirst().switchLinks() > 0;
      return new GpuConnectivity(
          "full", "every pair has NVLink" + (switched ? ", through NVSwitches" : ""), pairs);
    } else if (degree == 2 && isConnected(topology)) {
      return new GpuConnectivity("ring", "each GPU has NVLink to two neighbours", pairs);
    } else if (degree == 1) {
      return new GpuConnectivity(
          "hybrid", "GPUs are bridged in pairs, and PCIe joins the pairs", pairs);
    }
    return new GpuConnectivity("hybrid", "some pairs have NVLink, and the others PCIe", pairs);
  }

  /** Returns the GPUs that have NVLink to the given one. */
  static List<Integer> nvLinkPeers(Topology topology, int gpu) {
    return topology.allGpus().stream().filter(b -> topology.route(gpu, b).isNvLink()).toList();
  }

  private static boolean isConnected(Topology topology) {
    List<Integer> reached = new ArrayList<>(List.of(0));
    for (int i = 0; i < reached.size(); i++) {
      nvLinkPeers(topology, reached.get(i)).stream()
          .filter(peer -> !reached.contains(peer))
          .forEach(reached::add);
    }
    return reached.size() == topology.gpus().size();
  }
}
