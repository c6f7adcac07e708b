package io.jccl.cli.simulator;

import io.jccl.schedule.Move;
import io.jccl.schedule.Move.Verb;
import org.jspecify.annotations.Nullable;

/** A move in a simulation, with what it waits for and its most recently computed times. */
final class SimulatedMove {
  final int rank;
  final Move move;

  /** The move's length, as a fraction of the segment. */
  final double length;

  boolean opensStep;

  /**
   * The move's position, from 1, among the links that the thread has to serve at the same moment.
   */
  int turn;

  /** How many such messages share the machine's link; 0 if the message stays within the machine. */
  int crossing;

  @Nullable SimulatedMove follows;

  /** The previous move on the same link, or for a copy the previous copy. */
  @Nullable SimulatedMove queuesBehind;

  /** The move at the other end of the message. */
  @Nullable SimulatedMove partner;

  /** The time at which the first slice is done. */
  double head;

  /** The time at which the last slice is done. */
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
