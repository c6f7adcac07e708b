package io.jccl.cli.topo;

import io.jccl.topology.ChannelSearch;
import io.jccl.topology.Channels;
import io.jccl.topology.LinkGraph;
import io.jccl.topology.Topology;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.stream.IntStream;

/**
 * Chooses the GPUs for a smaller job. Sets grow a GPU at a time, those whose pairs are linked best
 * are kept, and the ring search decides among the few best of them that differ.
 */
final class GpuSubsetSelector {
  /** More than eight GPUs have subsets of any size. */
  private static final int KEPT = 128;

  private static final int SEARCHED = 6;

  /** Of a set of GPUs, as bits. */
  private record Candidate(long gpus, long merit) {
    IntStream members() {
      return IntStream.range(0, Long.SIZE).filter(gpu -> (gpus >>> gpu & 1) != 0);
    }
  }

  private final Topology topology;

  /** Of each pair: its rate, and among equal rates its nearness. */
  private final long[][] merits;

  private final List<List<Candidate>> bySize = new ArrayList<>();

  GpuSubsetSelector(Topology topology) {
    this.topology = topology;
    LinkGraph graph = new LinkGraph(topology, topology.allGpus());
    int gpus = topology.gpus().size();
    merits = new long[gpus][gpus];
    for (int a = 0; a < gpus; a++) {
      for (int b = 0; b < gpus; b++) {
        double rate = Math.min(graph.capacity(a, b), graph.capacity(b, a));
        merits[a][b] = Math.round(1000 * rate) - topology.route(a, b).cost();
      }
    }
    bySize.add(List.of(new Candidate(0, 0)));
  }

  /** The rings through the best so many GPUs, of which the machine has at least that many. */
  Channels best(int count) {
    while (bySize.size() <= count) {
      bySize.add(grown(bySize.getLast()));
    }
    Set<List<Long>> shapes = new HashSet<>();
    return bySize.get(count).stream()
        .filter(candidate -> shapes.add(shape(candidate)))
        .limit(SEARCHED)
        .map(candidate -> ChannelSearch.rings(topology, candidate.members().boxed().toList()))
        .reduce((first, later) -> later.weight() > first.weight() + 1e-6 ? later : first)
        .orElseThrow();
  }

  private List<Candidate> grown(List<Candidate> smaller) {
    Set<Candidate> grown = new HashSet<>();
    for (Candidate set : smaller) {
      int[] members = set.members().toArray();
      for (int gpu = 0; gpu < merits.length; gpu++) {
        if (Arrays.binarySearch(members, gpu) < 0) {
          grown.add(new Candidate(set.gpus | 1L << gpu, set.merit + merit(gpu, members)));
        }
      }
    }
    return grown.stream()
        .sorted(
            Comparator.comparingLong((Candidate set) -> -set.merit)
                .thenComparing(Candidate::gpus, Long::compareUnsigned))
        .limit(KEPT)
        .toList();
  }

  /** The same for sets that are wired alike. */
  private List<Long> shape(Candidate set) {
    int[] members = set.members().toArray();
    return set.members().mapToObj(gpu -> merit(gpu, members)).sorted().toList();
  }

  private long merit(int gpu, int[] others) {
    long merit = 0;
    for (int other : others) {
      merit += merits[gpu][other];
    }
    return merit;
  }
}
