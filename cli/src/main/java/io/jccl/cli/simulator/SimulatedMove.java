package io.jccl.cli.simulator;

import io.jccl.schedule.Move;
import io.jccl.schedule.Move.MoveKind;
import org.jspecify.annotations.Nullable;

/** A move in a simulation, with what it waits for and its most recently computed times. */
final class SimulatedMove {
  final int rank;
  final Move move;

  /** The move's length, as a fraction of the segment. */
  final double length;

  boolean startsStep;

  /**
   * The move's position, from 1, among the links that the thread has to serve at the same moment.
   */
  int serviceOrder;

  /** How many such messages share the machine's link; 0 if the message stays within the machine. */
  int messagesOnLink;

  @Nullable SimulatedMove follows;

  /** The previous move on the same link, or for a copy the previous copy. */
  @Nullable SimulatedMove previousOnLink;

  /** The move at the other end of the message. */
  @Nullable SimulatedMove partner;

  /** The time at which the first slice is done. */
  double firstSliceDone;

  /** The time at which the last slice is done. */
  double lastSliceDone;

  SimulatedMove(int rank, Move move, double length) {
    this.rank = rank;
    this.move = move;
    this.length = length;
  }

  boolean sends() {
    return move.kind() == MoveKind.SEND;
  }

  boolean receives() {
    return move.kind() == MoveKind.RECEIVE || move.kind() == MoveKind.REDUCE;
  }
}
