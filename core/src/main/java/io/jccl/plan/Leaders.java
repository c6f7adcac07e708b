package io.jccl.plan;

import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * The ranks of each machine that run a host collective's schedules between the machines, each on
 * its own channels. They take a call's segments in turn, and so do their adapters.
 *
 * @param localRanks the leaders, of which number {@code i} uses adapter {@code i % adapters}
 * @param adapters how many network adapters they use; each has as many leaders
 */
public record Leaders(List<Integer> localRanks, int adapters) {
  /** This many leaders share the work of adding and sending, even on one adapter. */
  private static final int WANTED = 4;

  /** Chooses among a machine's ranks, given anything that identifies the adapter of each. */
  public static Leaders among(List<?> adapterByLocalRank) {
    Map<Object, List<Integer>> users = new LinkedHashMap<>();
    for (int rank = 0; rank < adapterByLocalRank.size(); rank++) {
      users.computeIfAbsent(adapterByLocalRank.get(rank), _ -> new ArrayList<>()).add(rank);
    }
    int fewestUsers = Collections.min(users.values().stream().map(List::size).toList());
    int perAdapter = Math.min(Math.ceilDiv(WANTED, users.size()), fewestUsers);
    List<Integer> localRanks = new ArrayList<>();
    for (int turn = 0; turn < perAdapter; turn++) {
      for (List<Integer> ranks : users.values()) {
        localRanks.add(ranks.get(turn));
      }
    }
    return new Leaders(List.copyOf(localRanks), users.size());
  }

  /** Chooses among ranks that share one adapter. */
  static Leaders sharingOneAdapter(int ranks) {
    return among(Collections.nCopies(ranks, "adapter"));
  }

  public int count() {
    return localRanks.size();
  }

  /** Returns the local rank that runs a slot of a pipeline. */
  public int localRankOf(int slot) {
    return localRanks.get(slot % count());
  }

  /** Returns which of its leader's channels a slot uses. */
  public int channelOf(int slot) {
    return slot / count();
  }

  /**
   * Returns which of the two trees a slot uses. Each adapter alternates between them, since a
   * machine that is busy in one tree is a leaf of the other.
   */
  public int treeOf(int slot) {
    return (slot / adapters + slot % adapters) % 2;
  }
}
