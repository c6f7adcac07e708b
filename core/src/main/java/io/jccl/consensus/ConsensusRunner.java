package io.jccl.consensus;

import io.jccl.JcclException;
import io.jccl.JcclTimeoutException;
import io.jccl.call.TimeoutMessages;
import io.jccl.health.FailureDetector;
import io.jccl.os.Errors;
import io.jccl.peers.LocalPeers.Presence;
import io.jccl.peers.PeerLiveness;
import io.jccl.peers.Peers;
import io.jccl.peers.RemotePeers;
import io.jccl.peers.state.ConsensusState;
import io.jccl.peers.state.ConsensusState.Stage;
import io.jccl.peers.state.MembershipProposal;
import io.jccl.wait.Polling;
import java.util.BitSet;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Takes a rank through {@link ConsensusRules}s on its communicator's successor: shows its ballots,
 * and keeps the clocks. It works whether the communicator has failed or not.
 */
public final class ConsensusRunner {
  /** What is to be decided. */
  public interface Matter {
    /** A successor of the ranks that have come. */
    MembershipProposal draft(BitSet present);

    /**
     * Makes this rank's part of a successor, and returns whether that worked.
     *
     * @param check throws once there is no point in going on
     */
    boolean prepare(MembershipProposal proposal, Runnable check);

    /** Whether all who take part know that a rank does not, so that it counts as gone. */
    default boolean excludes(int peer) {
      return false;
    }
  }

  /** The time that a rank gets beyond the time-out, and all that it gets if one has named it. */
  private static final long GRACE_NANOS = 1_000_000_000;

  /** How long a leader without a majority waits for proof of deaths, or for the network. */
  private static final long MINORITY_NANOS = 3_000_000_000L;

  /** How long a rank on another machine has to answer the first call. */
  private static final long CONTACT_NANOS = 500_000_000;

  /** A rank that waits for its leader calls so many of the next, whose time then runs as well. */
  private static final int NEXT_LEADERS = 64;

  private record Sighting(ConsensusState ballot, long since) {}

  private final Peers peers;
  private final @Nullable RemotePeers remotePeers;
  private final FailureDetector health;
  private final long patienceNanos;
  private final Map<Integer, Sighting> sightings = new HashMap<>();

  /** The peers that have had their time, and have shown nothing new since. */
  private final Set<Integer> overdue = new HashSet<>();

  private ConsensusState own = ConsensusState.BLANK;
  private long ownSince;
  private @Nullable JcclException resignation;

  public ConsensusRunner(Peers peers, FailureDetector health) {
    this.peers = peers;
    this.health = health;
    patienceNanos = health.timeout().toNanos() + GRACE_NANOS;
    remotePeers = peers.remotePeers();
    if (remotePeers != null) {
      remotePeers.beforeGoodbye(() -> vouchForLocalPeers(presence -> presence == Presence.DEAD));
    }
  }

  /**
   * Takes part in one agreement. If this throws, the rank takes part in no other.
   *
   * @param checkCaller throws if the rank's user has called it off
   * @return the name of the proposal that was chosen
   */
  public long decide(Matter matter, Runnable checkCaller) {
    if (resignation != null) {
      throw FailureDetector.again(resignation);
    }
    int epoch = own.epoch();
    try {
      new Sitting(matter, checkCaller).run();
    } catch (JcclException e) {
      throw resign(e);
    } catch (RuntimeException | Error e) {
      resign(Errors.internal("the ranks' agreement broke off with " + e, e));
      throw e;
    }
    if (own.epoch() != epoch + 1) {
      throw leftOut();
    }
    return own.decision();
  }

  /** Gives up because the others have chosen a successor without this rank. */
  public JcclException leftOut() {
    return resign(
        Errors.remote("rank " + peers.rank() + " came too late: the others went on without it"));
  }

  /** Tells ranks that think they are in this communicator that it never came about. */
  public void dissolve() {
    show(ConsensusState.idle(Integer.MAX_VALUE, 0));
  }

  /** Takes this rank out of all further agreements. Returns what to throw. */
  public JcclException resign(JcclException why) {
    resignation = why;
    show(own.at(Stage.WITHDRAWN));
    health.fail(why);
    return why;
  }

  private void show(ConsensusState ballot) {
    own = ballot;
    ownSince = System.nanoTime();
    peers.show(ballot);
  }

  /** Passes on the proof that only the ranks of a machine have of what became of each other. */
  private void vouchForLocalPeers(Predicate<Presence> isNews) {
    if (remotePeers != null) {
      for (int peer : localPeers()) {
        if (isNews.test(peers.presence(peer))) {
          remotePeers.vouch(peer, peers.ballot(peer));
        }
      }
    }
  }

  private List<Integer> localPeers() {
    return peers.layout().beside(peers.rank());
  }

  private final class Sitting implements ConsensusRules.View {
    private final Matter matter;
    private final Runnable checkCaller;
    private final long start = System.nanoTime();
    private final ConsensusRules rules = new ConsensusRules(peers.rank(), peers.size(), this);
    private final List<Integer> named =
        health.failure() instanceof JcclTimeoutException timeout ? timeout.ranks() : List.of();

    Sitting(Matter matter, Runnable checkCaller) {
      this.matter = matter;
      this.checkCaller = checkCaller;
    }

    void run() {
      long minoritySince = start;
      for (show(own.at(Stage.PRESENT)); own.stage() != Stage.IDLE; ) {
        checkOwnRank();
        vouchForLocalPeers(presence -> presence != Presence.HERE);
        ConsensusState next = rules.next(own);
        if (next.stage() != Stage.WITHDRAWN) {
          minoritySince = System.nanoTime();
        } else if (System.nanoTime() - minoritySince > MINORITY_NANOS) {
          throw noMajority();
        }
        if (next.equals(own) || next.stage() == Stage.WITHDRAWN) {
          pause();
        } else {
          show(next);
        }
      }
    }

    private void checkOwnRank() {
      checkCaller.run();
      JcclException fault = remotePeers == null ? null : remotePeers.lastingFault();
      if (fault != null) {
        throw FailureDetector.again(fault);
      }
    }

    private void pause() {
      long waited = System.nanoTime() - ownSince;
      if (waited > CONTACT_NANOS / 2) {
        IntStream.range(own.leader(), peers.rank()).limit(NEXT_LEADERS).forEach(this::callAhead);
        // A rank that comes late may follow a leader that knows no more than it does.
        ConsensusState furthest = furthestBallot();
        if (furthest.epoch() > own.epoch()) {
          show(ConsensusState.idle(furthest.epoch(), furthest.decision()));
          return;
        }
      }
      Polling.pause(ownSince);
    }

    private void callAhead(int nextLeader) {
      liveness(nextLeader);
      ballot(nextLeader);
    }

    /** Of the ballots that are known without asking, one of the latest agreement. */
    private ConsensusState furthestBallot() {
      int remote = remotePeers == null ? -1 : remotePeers.furthestPeer();
      return Stream.concat(localPeers().stream(), Stream.of(remote))
          .filter(peer -> peer >= 0 && peer != peers.rank())
          .map(this::ballot)
          .max(Comparator.comparingInt(ConsensusState::epoch))
          .orElse(own);
    }

    @Override
    public PeerLiveness liveness(int peer) {
      if (matter.excludes(peer)) {
        return PeerLiveness.GONE;
      }
      if (remotePeers == null || peers.isNeighbour(peer)) {
        return peers.presence(peer) == Presence.HERE ? PeerLiveness.REACHABLE : PeerLiveness.GONE;
      }
      PeerLiveness liveness = remotePeers.reachability().liveness(peer);
      if (liveness == PeerLiveness.REACHABLE && System.nanoTime() - ownSince > GRACE_NANOS) {
        remotePeers
            .reachability()
            .monitor(peer); // its connection may lead to a machine that has gone silent
      }
      return liveness;
    }

    @Override
    public ConsensusState ballot(int peer) {
      ConsensusState ballot = matter.excludes(peer) ? ConsensusState.BLANK : peers.ballot(peer);
      Sighting last = sightings.get(peer);
      if (last == null || !last.ballot.equals(ballot)) {
        sightings.put(peer, new Sighting(ballot, System.nanoTime()));
        overdue.remove(peer);
      }
      return ballot;
    }

    @Override
    public boolean isOverdue(int peer) {
      Sighting last = sightings.get(peer);
      if (last != null && hasHadItsTime(peer, last, System.nanoTime())) {
        overdue.add(peer);
      }
      return overdue.contains(peer);
    }

    private boolean hasHadItsTime(int peer, Sighting last, long now) {
      if (last.ballot.stage() == Stage.IDLE) {
        long allowance = named.contains(peer) ? GRACE_NANOS : patienceNanos;
        return now - start > allowance && now - last.since > CONTACT_NANOS;
      }
      // A leader that has come may itself be waiting for somebody.
      long waited = Math.min(now - last.since, now - ownSince);
      return (peer == own.leader() ? waited / 2 : waited) > patienceNanos;
    }

    @Override
    public MembershipProposal draft(BitSet present) {
      return matter.draft(present);
    }

    @Override
    public boolean prepare(MembershipProposal proposal) {
      return matter.prepare(
          proposal,
          () -> {
            checkOwnRank();
            vouchForLocalPeers(presence -> presence != Presence.HERE);
            if (rules.isInVain(own)) {
              throw Errors.remote("another rank failed while the new communicator was being made");
            }
          });
    }

    private JcclException noMajority() {
      List<Integer> away =
          IntStream.range(0, peers.size())
              .filter(peer -> peer != peers.rank() && liveness(peer) != PeerLiveness.GONE)
              .filter(peer -> liveness(peer) != PeerLiveness.REACHABLE || !ballot(peer).isWith(own))
              .boxed()
              .toList();
      return new JcclTimeoutException(
          away,
          ("rank %d cannot go on without %s, which may be alive, or may have gone on;"
                  + " a new communicator needs most of the ranks that are not known to be dead")
              .formatted(peers.rank(), TimeoutMessages.names(away)));
    }
  }
}
