package io.jccl.consensus;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.peers.PeerLivenessState;
import io.jccl.peers.state.ConsensusState;
import io.jccl.peers.state.ConsensusState.ConsensusStage;
import io.jccl.peers.state.MembershipProposal;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Queue;
import java.util.Set;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Model-checks the real rules over every order of steps and deaths. In a step, a rank may see any
 * state that a peer has ever published, may or may not have noticed a death, and may fail to
 * prepare. A rank that closes after deciding is modelled as one that dies, so the search includes
 * ranks that arrive after all others have decided and ended. On a faulty network, any peer may also
 * be overdue or reset its connections, and a death may be proved without the dead rank's last
 * state.
 */
class ConsensusRulesTest {
  /** Every state that each rank has published, and a bit for each rank that has died. */
  private record World(List<List<ConsensusState>> published, int dead) {
    ConsensusState last(int rank) {
      return published.get(rank).getLast();
    }

    boolean isDead(int rank) {
      return (dead >> rank & 1) != 0;
    }

    boolean isActive(int rank) {
      return !isDead(rank)
          && last(rank).epoch() == 0
          && last(rank).stage() != ConsensusStage.WITHDRAWN;
    }

    World publishing(int rank, ConsensusState state) {
      List<List<ConsensusState>> all = new ArrayList<>(published);
      all.set(rank, new ArrayList<>(published.get(rank)));
      all.get(rank).add(state);
      return new World(all, dead);
    }
  }

  /** A view whose answers follow one path through the tree of all possible choices. */
  private static final class ScriptedView implements ConsensusRules.ConsensusView {
    private final World world;
    private final int rank;
    private final boolean faultyNetwork;
    // Each element holds the choice made and the number of options.
    private final List<int[]> path = new ArrayList<>();
    private final ConsensusState[] seen;
    private final PeerLivenessState[] livenesses;
    private int depth;

    ScriptedView(World world, int rank, boolean faultyNetwork) {
      this.world = world;
      this.rank = rank;
      this.faultyNetwork = faultyNetwork;
      seen = new ConsensusState[world.published.size()];
      livenesses = new PeerLivenessState[seen.length];
    }

    private int choose(int options) {
      if (depth == path.size()) {
        path.add(new int[] {0, options});
      }
      return path.get(depth++)[0];
    }

    /**
     * Moves to the next path, and returns false after the last. On the first path, all answers are
     * true and up to date.
     */
    boolean advance() {
      while (!path.isEmpty() && ++path.getLast()[0] == path.getLast()[1]) {
        path.removeLast();
      }
      depth = 0;
      Arrays.fill(seen, null);
      Arrays.fill(livenesses, null);
      return !path.isEmpty();
    }

    @Override
    public PeerLivenessState liveness(int peer) {
      if (livenesses[peer] == null) {
        List<PeerLivenessState> options = new ArrayList<>();
        if (world.isDead(peer)) {
          options.addAll(
              faultyNetwork
                  ? List.of(PeerLivenessState.GONE, PeerLivenessState.DEAD)
                  : List.of(PeerLivenessState.GONE));
        }
        options.addAll(
            faultyNetwork
                ? List.of(PeerLivenessState.REACHABLE, PeerLivenessState.UNREACHABLE)
                : List.of(PeerLivenessState.REACHABLE));
        livenesses[peer] = options.get(choose(options.size()));
      }
      return livenesses[peer];
    }

    @Override
    public ConsensusState stateOf(int peer) {
      if (seen[peer] == null) {
        List<ConsensusState> published = world.published.get(peer).reversed();
        seen[peer] =
            published.get(
                livenesses[peer] == PeerLivenessState.GONE ? 0 : choose(published.size()));
      }
      return seen[peer];
    }

    @Override
    public boolean isOverdue(int peer) {
      return faultyNetwork && choose(2) == 1;
    }

    @Override
    public MembershipProposal draft(BitSet present) {
      return new MembershipProposal(1 + rank, false, present, null);
    }

    @Override
    public boolean prepare(MembershipProposal proposal) {
      return choose(2) == 0;
    }
  }

  @ParameterizedTest(name = "{0} ranks, {1} deaths, faulty network: {2}")
  @CsvSource({"2, 1, true", "3, 2, false", "3, 2, true"})
  @Tag("slow")
  void allDecideAlikeAndNoneWaitsForEver(int size, int deaths, boolean faultyNetwork) {
    World start = new World(Collections.nCopies(size, List.of(ConsensusState.INITIAL)), 0);
    Set<World> known = new HashSet<>(List.of(start));
    Set<Long> decisions = new HashSet<>();
    for (Queue<World> open = new ArrayDeque<>(known); !open.isEmpty(); ) {
      World world = open.remove();
      decisions.addAll(check(world, faultyNetwork));
      successors(world, deaths, faultyNetwork).stream().filter(known::add).forEach(open::add);
    }
    assertThat(decisions).as("the outcomes in %d states", known.size()).contains(0L, 1L, 2L);
  }

  /**
   * Ranks 0 and 1 have accepted rank 0's proposal. Ranks 2 to 4 have accepted rank 2's, which may
   * have been chosen, and ranks 3 and 4 have died.
   */
  @Test
  void deadRanksThatFollowedALaterLeaderStillCount() {
    ConsensusState first =
        ConsensusState.INITIAL.accepting(new MembershipProposal(1, false, new BitSet(), null));
    ConsensusState later =
        ConsensusState.INITIAL
            .followingNextLeader()
            .followingNextLeader()
            .accepting(new MembershipProposal(3, false, new BitSet(), null));
    World world =
        new World(Stream.of(first, first, later, later, later).map(List::of).toList(), 0b11000);
    assertThat(steps(world, 0, true)).allMatch(step -> step.epoch() == 0);
  }

  private static Set<ConsensusState> steps(World world, int rank, boolean faultyNetwork) {
    Set<ConsensusState> steps = new HashSet<>();
    ScriptedView view = new ScriptedView(world, rank, faultyNetwork);
    do {
      steps.add(step(world, rank, view));
    } while (view.advance());
    return steps;
  }

  private static Set<World> successors(World world, int deaths, boolean faultyNetwork) {
    Set<World> next = new HashSet<>();
    for (int rank = 0; rank < world.published.size(); rank++) {
      if (Integer.bitCount(world.dead) < deaths) {
        next.add(new World(world.published, world.dead | 1 << rank));
      }
      if (world.isActive(rank)) {
        Set<ConsensusState> steps = steps(world, rank, faultyNetwork);
        steps.remove(world.last(rank));
        for (ConsensusState step : steps) {
          assertThat(ConsensusState.later(step, world.last(rank))).isSameAs(step);
          next.add(world.publishing(rank, step));
        }
      }
    }
    return next;
  }

  private static ConsensusState step(World world, int rank, ScriptedView view) {
    ConsensusState own = world.last(rank);
    return own.stage() == ConsensusStage.IDLE
        ? own.withStage(ConsensusStage.PRESENT)
        : new ConsensusRules(rank, world.published.size(), view).next(own);
  }

  /** Checks the invariants of one world, and returns the decisions that have been made in it. */
  private static Set<Long> check(World world, boolean faultyNetwork) {
    Set<Long> decided = new HashSet<>();
    List<Integer> ranks = IntStream.range(0, world.published.size()).boxed().toList();
    for (int rank : ranks) {
      if (world.last(rank).epoch() > 0) {
        decided.add(world.last(rank).decision());
      }
      require(
          faultyNetwork || world.last(rank).stage() != ConsensusStage.WITHDRAWN,
          "no quorum",
          world);
    }
    require(decided.size() <= 1, "two decisions", world);
    decided.stream()
        .filter(name -> name != 0)
        .forEach(name -> checkChosen(world, name, faultyNetwork));
    List<Integer> active = ranks.stream().filter(world::isActive).toList();
    require(
        faultyNetwork
            || active.isEmpty()
            || active.stream()
                .anyMatch(
                    r -> !step(world, r, new ScriptedView(world, r, false)).equals(world.last(r))),
        "all wait",
        world);
    return decided;
  }

  private static void checkChosen(World world, long name, boolean faultyNetwork) {
    int leader = (int) name - 1;
    BitSet members =
        world.published.get(leader).stream()
            .filter(ConsensusState::requestsPrepare)
            .filter(state -> state.leader() == leader)
            .findFirst()
            .orElseThrow()
            .proposal()
            .members();
    for (int rank = 0; rank < world.published.size(); rank++) {
      boolean prepared =
          world.published.get(rank).stream()
              .anyMatch(state -> state.leader() == leader && state.stage() == ConsensusStage.READY);
      require(prepared == members.get(rank), "a member is not prepared", world);
      require(
          members.get(rank) || faultyNetwork || world.isDead(rank),
          "a survivor is left out",
          world);
    }
  }

  private static void require(boolean holds, String otherwise, World world) {
    if (!holds) {
      throw new AssertionError(otherwise + " in " + world);
    }
  }
}
