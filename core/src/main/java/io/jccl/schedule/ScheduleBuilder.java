package io.jccl.schedule;

import java.util.ArrayList;
import java.util.List;

/** A {@link Schedule} in the making. */
final class ScheduleBuilder {
  private final List<List<Move>> ended = new ArrayList<>();
  private final List<Move> current = new ArrayList<>();

  /** Adds a move to the current step, and returns its index for others to follow. */
  int add(Move move) {
    current.add(move);
    return current.size() - 1;
  }

  /** Makes all further moves wait for those so far. */
  void endStep() {
    if (!current.isEmpty()) {
      ended.add(List.copyOf(current));
      current.clear();
    }
  }

  Schedule build(int blocks) {
    endStep();
    return new Schedule(blocks, List.copyOf(ended));
  }
}
