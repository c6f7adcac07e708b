package io.jccl.cuda.connect;

import java.util.ArrayList;
import java.util.List;
import java.util.function.Predicate;

/**
 * Chooses which of a proxy's connections to poll in each round: all that have moved recently, and a
 * few others in turn. So the thousands that an all-to-all has opened do not slow down a later ring.
 */
final class PollSchedule<T> {
  static final int IDLE_POLLS_PER_ROUND = 16;
  static final long ACTIVE_NANOS = 1_000_000;

  private final class Entry {
    final T connection;
    boolean isActive;
    long movedAt;

    Entry(T connection) {
      this.connection = connection;
    }
  }

  private final Predicate<T> poll;
  private final List<Entry> all = new ArrayList<>();
  private final List<Entry> active = new ArrayList<>();
  private int cursor;

  /** {@code poll} polls a connection, and returns whether anything moved. */
  PollSchedule(Predicate<T> poll) {
    this.poll = poll;
  }

  void add(T connection) {
    all.add(new Entry(connection));
  }

  /** Polls one round, which may be made to include all. Returns whether anything moved. */
  boolean pollRound(long now, boolean includesAll) {
    boolean moved = false;
    for (int i = active.size() - 1; i >= 0; i--) {
      Entry entry = active.get(i);
      if (poll.test(entry.connection)) {
        entry.movedAt = now;
        moved = true;
      } else if (now - entry.movedAt > ACTIVE_NANOS) {
        entry.isActive = false;
        active.set(i, active.getLast());
        active.removeLast();
      }
    }
    int turns = includesAll ? all.size() : Math.min(all.size(), IDLE_POLLS_PER_ROUND);
    for (int turn = 0; turn < turns; turn++) {
      cursor = (cursor + 1) % all.size();
      Entry entry = all.get(cursor);
      if (!entry.isActive && poll.test(entry.connection)) {
        entry.isActive = true;
        entry.movedAt = now;
        active.add(entry);
        moved = true;
      }
    }
    return moved;
  }
}
