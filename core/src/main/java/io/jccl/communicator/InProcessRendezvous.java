package io.jccl.communicator;

import io.jccl.Communicator;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.SortedMap;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/**
 * Where ranks that join separately find out that they are all threads of this process. Each takes a
 * seat, and passes some barrier with the others. If the room is full after that, the first to look
 * makes all the ranks at once, as {@code initAll} does.
 */
final class InProcessRendezvous {
  private static final Map<String, InProcessRendezvous> OPEN = new HashMap<>(); // guarded by itself

  private final String name;
  private final SortedMap<Integer, RankInitParams> seated = new TreeMap<>(); // guarded by OPEN
  private @Nullable List<Communicator> ranks; // guarded by this
  private @Nullable RuntimeException failure; // guarded by this

  private InProcessRendezvous(String name) {
    this.name = name;
  }

  static Seat enter(RankInitParams params, int rank) {
    String name = params.secret().name("room for " + params.size());
    synchronized (OPEN) {
      InProcessRendezvous rendezvous = OPEN.computeIfAbsent(name, InProcessRendezvous::new);
      rendezvous.seated.putIfAbsent(rank, params); // the rendezvous reports a rank claimed twice
      return rendezvous.new Seat(params, rank);
    }
  }

  /** One rank's place. Closing it leaves the room. */
  final class Seat implements AutoCloseable {
    private final RankInitParams params;
    private final int rank;
    private boolean served;

    private Seat(RankInitParams params, int rank) {
      this.params = params;
      this.rank = rank;
    }

    boolean areAllHere() {
      synchronized (InProcessRendezvous.this) {
        synchronized (OPEN) {
          return ranks != null || failure != null || seated.size() == params.size();
        }
      }
    }

    /** This seat's communicator, or null if some ranks are in other processes. */
    @Nullable Communicator communicatorIfAllAreHere() {
      synchronized (InProcessRendezvous.this) {
        if (failure != null) {
          throw failure;
        }
        if (ranks == null) {
          List<RankInitParams> all;
          synchronized (OPEN) {
            if (seated.size() < params.size()) {
              return null;
            }
            all = new ArrayList<>(seated.values());
            OPEN.remove(name, InProcessRendezvous.this); // the id is free for another communicator
          }
          try {
            ranks = CommunicatorAssembler.ofThreads(all);
          } catch (RuntimeException e) {
            failure = e;
            throw e;
          }
        }
        served = true;
        return ranks.get(rank);
      }
    }

    @Override
    @SuppressWarnings("ReferenceEquality")
    public void close() {
      synchronized (InProcessRendezvous.this) {
        if (ranks != null && !served) {
          ranks.get(rank).close(); // which tells the others not to wait for it
        }
        synchronized (OPEN) {
          if (seated.get(rank) == params) {
            seated.remove(rank);
          }
          if (seated.isEmpty()) {
            OPEN.remove(name, InProcessRendezvous.this);
          }
        }
      }
    }
  }
}
