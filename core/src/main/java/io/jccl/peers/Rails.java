package io.jccl.peers;

import io.jccl.net.ConnectionManager.ConnectionId;
import io.jccl.net.NearestAdapters;
import java.util.List;
import java.util.Optional;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Assigns each rank one of its nearest adapters of one kind: its <i>rail</i>. Ranks of a machine
 * that have the same nearest adapters spread evenly over them. Every rank computes the same answer
 * for every other, and machines that are alike get the same assignment.
 */
public final class Rails {
  private final RankLayout layout;
  private final IntFunction<NearestAdapters> nearestOf;

  public Rails(RankLayout layout, IntFunction<NearestAdapters> nearestOf) {
    this.layout = layout;
    this.nearestOf = nearestOf;
  }

  /** Returns the name of a rank's adapter, unless the rank has named none. */
  public Optional<String> of(int rank) {
    return of(rank, 0);
  }

  /**
   * Returns the name of a rank's adapter for a link. The channels of host collectives also use the
   * adapters that are left over if a machine has more of them than ranks.
   */
  public Optional<String> of(int rank, ConnectionId link) {
    return of(rank, link.hostChannel());
  }

  private Optional<String> of(int rank, int channel) {
    List<String> names = nearestOf.apply(rank).names();
    if (names.isEmpty()) {
      return Optional.empty();
    }
    List<Integer> sharing =
        layout.ranksOnMachineOf(rank).stream()
            .filter(other -> nearestOf.apply(other).names().equals(names))
            .toList();
    int first =
        areGpusSpread(sharing, names.size())
            ? nearestOf.apply(rank).gpuIndex()
            : sharing.indexOf(rank);
    int offset = sharing.size() < names.size() ? channel * sharing.size() : 0;
    return Optional.of(names.get((first + offset) % names.size()));
  }

  /**
   * Returns whether the GPUs' indexes spread these ranks evenly. The indexes are preferred to local
   * ranks, since they also spread communicators that each have a few of the machine's GPUs.
   */
  private boolean areGpusSpread(List<Integer> ranks, int adapters) {
    int[] loads = new int[adapters];
    ranks.forEach(rank -> loads[nearestOf.apply(rank).gpuIndex() % adapters]++);
    return IntStream.of(loads).allMatch(load -> load <= Math.ceilDiv(ranks.size(), adapters));
  }

  /** Returns the adapters that the ranks of one rank's machine have named. */
  public Stream<String> namesOnMachineOf(int rank) {
    return layout.ranksOnMachineOf(rank).stream()
        .flatMap(each -> nearestOf.apply(each).names().stream());
  }

  /** Returns the rate of a rank's adapter in megabits per second, or 0 if it is unknown. */
  int megabitsOf(int rank) {
    return nearestOf.apply(rank).megabits();
  }

  /** Returns how many ranks of its machine use a rank's adapter, including that rank. */
  int ranksSharingWith(int rank) {
    Optional<String> own = of(rank);
    return (int)
        layout.ranksOnMachineOf(rank).stream().filter(other -> of(other).equals(own)).count();
  }
}
