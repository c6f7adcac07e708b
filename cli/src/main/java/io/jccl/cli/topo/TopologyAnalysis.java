package io.jccl.cli.topo;

import io.jccl.cli.text.Printable;
import io.jccl.topology.Channels;
import io.jccl.topology.Gpu;
import io.jccl.topology.GraphXml;
import io.jccl.topology.RingsAndTrees;
import io.jccl.topology.Topology;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.function.Function;
import java.util.stream.IntStream;

/**
 * The results of {@code jccl topo}, before they are formatted as text, JSON or a drawing.
 *
 * @param best for each smaller job size, the rings through the best GPUs
 * @param network sentences on the path to other machines; empty if the topology came from a file
 */
public record TopologyAnalysis(
    String name,
    Topology topology,
    RingsAndTrees ringsAndTrees,
    List<Channels> best,
    List<String> network) {
  public static TopologyAnalysis of(
      String name, Topology topology, Optional<GraphXml> graphs, List<Integer> requestedSizes) {
    int gpus = topology.gpus().size();
    for (int size : requestedSizes) {
      if (size < 1 || size > gpus) {
        throw new IllegalArgumentException(
            "cannot choose " + size + " of " + Phrases.count(gpus, "GPU"));
      }
    }
    List<Integer> sizes =
        requestedSizes.isEmpty()
            ? IntStream.iterate(2, k -> k < gpus, k -> 2 * k).boxed().toList()
            : requestedSizes;
    return new TopologyAnalysis(
        Printable.of(name),
        topology,
        RingsAndTrees.of(topology, topology.allGpus(), graphs),
        sizes.stream().distinct().map(new GpuSubsetSelector(topology)::best).toList(),
        List.of());
  }

  public TopologyAnalysis withNetwork(List<String> sentences) {
    return new TopologyAnalysis(name, topology, ringsAndTrees, best, sentences);
  }

  GpuConnectivity connectivity() {
    return GpuConnectivity.of(topology);
  }

  /** Returns the caveat to append to a figure if the source has no NVLink information. */
  String nvLinkCaveat() {
    return topology.knowsNvLinks() ? "" : ", if there is no NVLink";
  }

  /**
   * Returns notes on the network, on oddities of the source, and on GPUs with worse links than
   * others.
   */
  List<String> notes() {
    List<String> notes = new ArrayList<>(network);
    notes.addAll(topology.notes());
    if (!topology.unidentified().isEmpty()) {
      notes.add(
          "The file lists "
              + Phrases.count(topology.unidentified().size(), "PCI device")
              + " without saying what they are, so the numbers of GPUs and NICs are unknown: "
              + String.join(" ", topology.unidentified()));
    }
    List<Gpu> gpus = topology.gpus();
    noteWeakerGpus(
        gpus, gpu -> gpu.switchLinks() + " NVLinks to the switches", Gpu::switchLinks, notes);
    noteWeakerGpus(
        gpus.stream().filter(gpu -> gpu.pcie().isKnown()).toList(),
        gpu -> gpu.pcie().toString(),
        gpu -> gpu.pcie().rate(),
        notes);
    return notes;
  }

  private static <T extends Comparable<T>> void noteWeakerGpus(
      List<Gpu> gpus, Function<Gpu, String> describe, Function<Gpu, T> metric, List<String> notes) {
    Comparator<Gpu> order = Comparator.comparing(metric);
    for (Gpu gpu : gpus) {
      Gpu best = gpus.stream().max(order).orElseThrow();
      if (order.compare(gpu, best) < 0) {
        notes.add(
            "%s has %s, where %s has %s."
                .formatted(gpu.label(), describe.apply(gpu), best.label(), describe.apply(best)));
      }
    }
  }

  /** Converts indices into the topology's list of GPUs to the GPUs' numbers. */
  List<Integer> gpuNumbers(List<Integer> gpus) {
    return gpus.stream().map(gpu -> topology.gpus().get(gpu).number()).toList();
  }

  /** Returns the indices of the GPUs in the rings, in ascending order. */
  static List<Integer> members(Channels rings) {
    return rings.orders().getFirst().stream().sorted().toList();
  }
}
