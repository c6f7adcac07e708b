package io.jccl.topology;

import java.util.List;
import java.util.Optional;

/** The rings and trees through some GPUs of a machine. */
public record RingsAndTrees(Channels rings, Channels trees) {
  /** Takes the rings and the trees from the graph file, and searches for whichever it lacks. */
  public static RingsAndTrees of(Topology topology, List<Integer> gpus, Optional<GraphXml> file) {
    return new RingsAndTrees(
        file.flatMap(given -> given.channels(GraphXml.RINGS, topology, gpus))
            .orElseGet(() -> ChannelSearch.rings(topology, gpus)),
        file.flatMap(given -> given.channels(GraphXml.TREES, topology, gpus))
            .orElseGet(() -> ChannelSearch.trees(topology, gpus)));
  }
}
