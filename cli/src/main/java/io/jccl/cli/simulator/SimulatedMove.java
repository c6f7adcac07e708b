package io.jccl.cli.simulator;

import io.jccl.schedule.Move;
import io.jccl.schedule.Move.Verb;
import org.jspecify.annotations.Nullable;

/** A move in a simulation: what it waits for, and when it was last found to happen. */
final class SimulatedMove {
  final int rank;
  final Move move;

  /** Its length, as a share of the segment. */
  final double length;

  boolean opensStep;

  /** Its place, from 1, among the links that the thread has to serve at the same moment. */
  int turn;

  /** How many messages like this one share the machine's link; 0 if it stays in the machine. */
  int crossing;

  @Nullable SimulatedMove follows;

  /** The move before this one on its link, or the copy before this copy. */
  @Nullable SimulatedMove queuesBehind;

  /** The other end of its message. */
  @Nullable SimulatedMove partner;

  /** When its first slice is through. */
  double head;

  /** When its last slice is through. */
  double tail;

  SimulatedMove(int rank, Move move, double length) {
    this.rank = rank;
    this.move = move;
    this.length = length;
  }

  boolean sends() {
    return move.verb() == Verb.SEND;
  }

  boolean receives() {
    return move.verb() == Verb.RECEIVE || move.verb() == Verb.REDUCE;
  }
}
