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
   * @param caller supplies the id of the thread that made the rank's last call, or 0
   */
  public record Member(String communicator, Peers peers, LongSupplier caller) {}

  private record Stalled(Member member, WaitChain chain) {}

  // The class's lock guards both maps.
  private static final Map<Member, WaitChain> SHOWN = new HashMap<>();
  private static final Map<WaitProbe, Stalled> WAITS = new HashMap<>();

  private WaitGraph() {}

  public static synchronized void add(Member member) {
    SHOWN.put(member, WaitChain.EMPTY);
  }

  /** Removes a rank. This must happen before its shared state is freed. */
  public static synchronized void remove(Member member) {
    SHOWN.remove(member);
    if (WAITS.values().removeIf(wait -> wait.member.equals(member))) {
      publish();
    }
  }

  /** Sets the chain that starts with a probe's wait. An empty chain removes the wait. */
  static synchronized void update(WaitProbe probe, Member member, WaitChain chain) {
    if (chain.length() == 0 || !SHOWN.containsKey(member)) {
      WAITS.remove(probe);
    } else {
      WAITS.put(probe, new Stalled(member, chain));
    }
    publish();
  }

  private static void publish() {
    Set<String> communicators = new HashSet<>();
    boolean ranksAreThreads =
        !SHOWN.keySet().stream().allMatch(member -> communicators.add(member.communicator));
    SHOWN.replaceAll(
        (member, shown) -> {
          WaitChain longest =
              WAITS.values().stream()
                  .filter(wait -> holdsUp(wait.member, member, ranksAreThreads))
                  .map(Stalled::chain)
                  .max(Comparator.comparingInt(WaitChain::length))
                  .orElse(WaitChain.EMPTY);
          if (!longest.equals(shown)) {
            member.peers.sharedState().publish(longest);
          }
          return longest;
        });
  }

  /**
   * Returns whether one rank's wait holds up another rank of this process. If ranks are threads, a
   * wait only holds up the ranks that the same thread uses.
   */
  private static boolean holdsUp(Member waiting, Member other, boolean ranksAreThreads) {
    if (waiting.communicator.equals(other.communicator)) {
      return waiting.equals(other);
    }
    long caller = other.caller.getAsLong();
    return !ranksAreThreads || caller == 0 || caller == waiting.caller.getAsLong();
  }
}
