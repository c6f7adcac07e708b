package io.jccl.schedule;

import java.util.ArrayList;
import java.util.List;

/** Builds a {@link Schedule}, move by move. */
final class ScheduleBuilder {
  private final List<List<Move>> steps = new ArrayList<>();
  private final List<Move> current = new ArrayList<>();

  /** Adds a move to the current step, and returns its index, by which later moves can follow it. */
  int add(Move move) {
    current.add(move);
    return current.size() - 1;
  }

  /** Ends the current step, so that all further moves wait for the moves added so far. */
  void endStep() {
    if (!current.isEmpty()) {
      steps.add(List.copyOf(current));
      current.clear();
    }
  }

  Schedule build(int blocks) {
    endStep();
    return new Schedule(blocks, List.copyOf(steps));
  }
}
