package io.jccl.engine;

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
final class Room {
  private static final Map<String, Room> OPEN = new HashMap<>(); // guarded by itself

  private final String name;
  private final SortedMap<Integer, Membership> seated = new TreeMap<>(); // guarded by OPEN
  private @Nullable List<Communicator> ranks; // guarded by this
  private @Nullable RuntimeException failure; // guarded by this

  private Room(String name) {
    this.name = name;
  }

  static Seat enter(Membership membership, int rank) {
    String name = membership.secret().name("room for " + membership.size());
    synchronized (OPEN) {
      Room room = OPEN.computeIfAbsent(name, Room::new);
      room.seated.putIfAbsent(rank, membership); // the rendezvous reports a rank claimed twice
      return room.new Seat(membership, rank);
    }
  }

  /** One rank's place. Closing it leaves the room. */
  final class Seat implements AutoCloseable {
    private final Membership membership;
    private final int rank;
    private boolean served;

    private Seat(Membership membership, int rank) {
      this.membership = membership;
      this.rank = rank;
    }

    boolean areAllHere() {
      synchronized (Room.this) {
        synchronized (OPEN) {
          return ranks != null || failure != null || seated.size() == membership.size();
        }
      }
    }

    /** This seat's communicator, or null if some ranks are in other processes. */
    @Nullable Communicator communicatorIfAllAreHere() {
      synchronized (Room.this) {
        if (failure != null) {
          throw failure;
        }
        if (ranks == null) {
          List<Membership> all;
          synchronized (OPEN) {
            if (seated.size() < membership.size()) {
              return null;
            }
            all = new ArrayList<>(seated.values());
            OPEN.remove(name, Room.this); // the id is free for another communicator
          }
          try {
            ranks = Assembly.ofThreads(all);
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
      synchronized (Room.this) {
        if (ranks != null && !served) {
          ranks.get(rank).close(); // which tells the others not to wait for it
        }
        synchronized (OPEN) {
          if (seated.get(rank) == membership) {
            seated.remove(rank);
          }
          if (seated.isEmpty()) {
            OPEN.remove(name, Room.this);
          }
        }
      }
    }
  }
}
