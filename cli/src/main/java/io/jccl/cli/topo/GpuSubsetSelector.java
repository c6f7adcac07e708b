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
 * Chooses the best GPUs for a job that needs fewer than the machine has. A beam search grows sets
 * one GPU at a time, and keeps those whose pairs are linked best. The ring search then decides
 * among the top few sets that are wired differently.
 */
final class GpuSubsetSelector {
  /** The number of sets kept per size. It is large enough to keep every subset of eight GPUs. */
  private static final int BEAM_WIDTH = 128;

  private static final int MAX_SEARCHED = 6;

  /** A set of GPUs as a bit mask, with the sum of the scores of its pairs. */
  private record Candidate(long gpus, long score) {
    IntStream members() {
      return IntStream.range(0, Long.SIZE).filter(gpu -> (gpus >>> gpu & 1) != 0);
    }
  }

  private final Topology topology;

  /** The score of each pair of GPUs: its bandwidth, with the path's cost breaking ties. */
  private final long[][] pairScores;

  private final List<List<Candidate>> candidatesBySize = new ArrayList<>();

  GpuSubsetSelector(Topology topology) {
    this.topology = topology;
    LinkGraph graph = new LinkGraph(topology, topology.allGpus());
    int gpus = topology.gpus().size();
    pairScores = new long[gpus][gpus];
    for (int a = 0; a < gpus; a++) {
      for (int b = 0; b < gpus; b++) {
        double rate = Math.min(graph.capacity(a, b), graph.capacity(b, a));
        pairScores[a][b] = Math.round(1000 * rate) - topology.route(a, b).cost();
      }
    }
    candidatesBySize.add(List.of(new Candidate(0, 0)));
  }

  /** Returns the rings through the best {@code count} GPUs. The machine must have that many. */
  Channels best(int count) {
    while (candidatesBySize.size() <= count) {
      candidatesBySize.add(extendByOneGpu(candidatesBySize.getLast()));
    }
    Set<List<Long>> wiringKeys = new HashSet<>();
    return candidatesBySize.get(count).stream()
        .filter(candidate -> wiringKeys.add(wiringKey(candidate)))
        .limit(MAX_SEARCHED)
        .map(candidate -> ChannelSearch.rings(topology, candidate.members().boxed().toList()))
        .reduce((first, later) -> later.weight() > first.weight() + 1e-6 ? later : first)
        .orElseThrow();
  }

  private List<Candidate> extendByOneGpu(List<Candidate> smaller) {
    Set<Candidate> extended = new HashSet<>();
    for (Candidate set : smaller) {
      int[] members = set.members().toArray();
      for (int gpu = 0; gpu < pairScores.length; gpu++) {
        if (Arrays.binarySearch(members, gpu) < 0) {
          extended.add(new Candidate(set.gpus | 1L << gpu, set.score + score(gpu, members)));
        }
      }
    }
    return extended.stream()
        .sorted(
            Comparator.comparingLong((Candidate set) -> -set.score)
                .thenComparing(Candidate::gpus, Long::compareUnsigned))
        .limit(BEAM_WIDTH)
        .toList();
  }

  /** Returns a key that is equal for sets that are wired alike. */
  private List<Long> wiringKey(Candidate set) {
    int[] members = set.members().toArray();
    return set.members().mapToObj(gpu -> score(gpu, members)).sorted().toList();
  }

  private long score(int gpu, int[] others) {
    long score = 0;
    for (int other : others) {
      score += pairScores[gpu][other];
    }
    return score;
  }
}
