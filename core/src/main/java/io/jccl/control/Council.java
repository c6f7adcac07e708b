package io.jccl.control;

import io.jccl.JcclException;
import io.jccl.JcclTimeoutException;
import io.jccl.control.Ballot.Stage;
import io.jccl.control.Neighbours.Presence;
import io.jccl.os.Errors;
import java.util.BitSet;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Takes a rank through {@link Agreement}s on its communicator's successor: shows its ballots, and
 * keeps the clocks. It works whether the communicator has failed or not.
 */
public final class Council {
  /** What is to be decided. */
  public interface Matter {
    /** A successor of the ranks that have come. */
    Proposal draft(BitSet present);

    /**
     * Makes this rank's part of a successor, and returns whether that worked.
     *
     * @param check throws once there is no point in going on
     */
    boolean prepare(Proposal proposal, Runnable check);

    /** Whether all who take part know that a rank does not, so that it counts as gone. */
    default boolean excludes(int peer) {
      return false;
    }
  }

  /** The time that a rank gets beyond the time-out, and all that it gets if one has named it. */
  private static final long GRACE_NANOS = 1_000_000_000;

  private static final long SHORTEST_PAUSE_NANOS = 100_000;
  private static final long LONGEST_PAUSE_NANOS = 20_000_000;

  /** How long a rank on another machine has to answer the first call. */
  private static final long CONTACT_NANOS = 500_000_000;

  /** A rank that waits for its leader calls so many of the next, whose time then runs as well. */
  private static final int NEXT_LEADERS = 64;

  private record Sighting(Ballot ballot, long since) {}

  private final Peers peers;
  private final Health health;
  private final long patienceNanos;
  private final Map<Integer, Sighting> sightings = new HashMap<>();

  /** The peers that have had their time, and have shown nothing new since. */
  private final Set<Integer> overdue = new HashSet<>();

  private Ballot own = Ballot.BLANK;
  private long ownSince;
  private @Nullable JcclException resignation;

  public Council(Peers peers, Health health) {
    this.peers = peers;
    this.health = health;
    patienceNanos = health.timeout().toNanos() + GRACE_NANOS;
  }

  /**
   * Takes part in one agreement. If this throws, the rank takes part in no other.
   *
   * @param checkCaller throws if the rank's user has called it off
   * @return the name of the proposal that was chosen
   */
  public long decide(Matter matter, Runnable checkCaller) {
    if (resignation != null) {
      throw Health.again(resignation);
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
    show(Ballot.idle(Integer.MAX_VALUE, 0));
  }

  /** Takes this rank out of all further agreements. Returns what to throw. */
  public JcclException resign(JcclException why) {
    resignation = why;
    show(own.at(Stage.WITHDRAWN));
    health.fail(why);
    return why;
  }

  private void show(Ballot ballot) {
    own = ballot;
    ownSince = System.nanoTime();
    peers.show(ballot);
  }

  private final class Sitting implements Agreement.View {
    private final Matter matter;
    private final Runnable checkCaller;
    private final long start = System.nanoTime();
    private final Agreement agreement = new Agreement(peers.rank(), peers.size(), this);
    private final List<Integer> named =
        health.failure() instanceof JcclTimeoutException timeout ? timeout.ranks() : List.of();

    Sitting(Matter matter, Runnable checkCaller) {
      this.matter = matter;
      this.checkCaller = checkCaller;
    }

    void run() {
      for (show(own.at(Stage.PRESENT)); own.stage() != Stage.IDLE; ) {
        checkCaller.run();
        Ballot next = agreement.next(own);
        if (next.stage() == Stage.WITHDRAWN) {
          throw noMajority();
        } else if (next.equals(own)) {
          long waited = System.nanoTime() - ownSince;
          if (waited > CONTACT_NANOS / 2) {
            IntStream.range(own.leader(), peers.rank()).limit(NEXT_LEADERS).forEach(this::ballot);
          }
          LockSupport.parkNanos(Math.clamp(waited / 8, SHORTEST_PAUSE_NANOS, LONGEST_PAUSE_NANOS));
        } else {
          show(next);
        }
      }
    }

    @Override
    public boolean isGone(int peer) {
      return matter.excludes(peer) || peers.presence(peer) != Presence.HERE;
    }

    @Override
    public Ballot ballot(int peer) {
      Ballot ballot = matter.excludes(peer) ? Ballot.BLANK : peers.ballot(peer);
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
      long allowance = peer == own.leader() ? 2 * patienceNanos : patienceNanos;
      return Math.min(now - last.since, now - ownSince) > allowance;
    }

    @Override
    public Proposal draft(BitSet present) {
      return matter.draft(present);
    }

    @Override
    public boolean prepare(Proposal proposal) {
      return matter.prepare(
          proposal,
          () -> {
            checkCaller.run();
            if (agreement.isInVain(own)) {
              throw Errors.remote("another rank failed while the new communicator was being made");
            }
          });
    }

    private JcclException noMajority() {
      List<Integer> away =
          IntStream.range(0, peers.size())
              .filter(peer -> peer != peers.rank() && !isGone(peer))
              .filter(peer -> !ballot(peer).isWith(own))
              .boxed()
              .toList();
      return new JcclTimeoutException(
          away,
          ("rank %d cannot go on without %s, which may be alive but did not come;"
                  + " a new communicator needs most of the ranks that are not known to be dead")
              .formatted(peers.rank(), Patience.names(away)));
    }
  }
}
