package io.jccl.health;

import io.jccl.peers.Peers;
import io.jccl.peers.state.WaitChain;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.function.LongSupplier;

/**
 * Holds this process's part of the wait-for graph, across all of its communicators.
 *
 * <p>A rank that waits in one communicator makes no call in its others. So each {@link WaitProbe}
 * registers its {@link WaitChain}, and every rank of this process that the wait holds up publishes
 * the chain in its shared state. Peers prepend their own waits to that chain. A chain that returns
 * to its start is a cycle.
 */
public final class WaitGraph {
  /**
   * A rank of this process.
   *
   * @param callerThreadId supplies the id of the thread that made the rank's last call, or 0
   */
  public record GraphRank(String communicator, Peers peers, LongSupplier callerThreadId) {}

  private record RankWait(GraphRank graphRank, WaitChain chain) {}

  // The class's lock guards both maps.
  private static final Map<GraphRank, WaitChain> PUBLISHED = new HashMap<>();
  private static final Map<WaitProbe, RankWait> WAITS = new HashMap<>();

  private WaitGraph() {}

  public static synchronized void add(GraphRank graphRank) {
    PUBLISHED.put(graphRank, WaitChain.EMPTY);
  }

  /** Removes a rank. This must happen before its shared state is freed. */
  public static synchronized void remove(GraphRank graphRank) {
    PUBLISHED.remove(graphRank);
    if (WAITS.values().removeIf(wait -> wait.graphRank.equals(graphRank))) {
      publish();
    }
  }

  /** Sets the chain that starts with a probe's wait. An empty chain removes the wait. */
  static synchronized void update(WaitProbe probe, GraphRank graphRank, WaitChain chain) {
    if (chain.length() == 0 || !PUBLISHED.containsKey(graphRank)) {
      WAITS.remove(probe);
    } else {
      WAITS.put(probe, new RankWait(graphRank, chain));
    }
    publish();
  }

  private static void publish() {
    Set<String> communicators = new HashSet<>();
    boolean ranksAreThreads =
        !PUBLISHED.keySet().stream()
            .allMatch(graphRank -> communicators.add(graphRank.communicator));
    PUBLISHED.replaceAll(
        (graphRank, published) -> {
          WaitChain longest =
              WAITS.values().stream()
                  .filter(wait -> holdsUp(wait.graphRank, graphRank, ranksAreThreads))
                  .map(RankWait::chain)
                  .max(Comparator.comparingInt(WaitChain::length))
                  .orElse(WaitChain.EMPTY);
          if (!longest.equals(published)) {
            graphRank.peers.sharedState().publish(longest);
          }
          return longest;
        });
  }

  /**
   * Returns whether one rank's wait holds up another rank of this process. If ranks are threads, a
   * wait only holds up the ranks that the same thread uses.
   */
  private static boolean holdsUp(GraphRank waiting, GraphRank other, boolean ranksAreThreads) {
    if (waiting.communicator.equals(other.communicator)) {
      return waiting.equals(other);
    }
    long callerThreadId = other.callerThreadId.getAsLong();
    return !ranksAreThreads
        || callerThreadId == 0
        || callerThreadId == waiting.callerThreadId.getAsLong();
  }
}
