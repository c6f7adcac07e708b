package io.jccl.program;

import static io.jccl.program.Timing.EVERY_CHUNK;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.TreeSet;

/**
 * Rewrites a program for {@code packet_program.cuh}, which runs one chunk at a time. The result is
 * one step, whose operations run in order, a channel at a time. Each FIFO has one message, with the
 * pieces of all of its messages. An empty message becomes a piece that nobody uses.
 */
final class PacketProgram {
  private final ProgramStep whole = new ProgramStep();

  private PacketProgram() {}

  static Program of(List<ProgramStep> steps) {
    TreeSet<Integer> lags = new TreeSet<>();
    steps.forEach(step -> step.timings().forEach(timing -> lags.add(timing.lag())));
    PacketProgram program = new PacketProgram();
    lags.forEach(lag -> steps.forEach(step -> program.add(step, lag)));
    program.whole.operations.sort(Comparator.comparingInt(ReduceCopy::channel));
    return new Program(List.of(program.whole), true);
  }

  /** Adds what a step does in one iteration. */
  private void add(ProgramStep step, int lag) {
    List<Operand> firstPieces = new ArrayList<>();
    List<Operand> emptySends = new ArrayList<>();
    for (FifoAccess fifo : step.fifos) {
      boolean isDue = fifo.timing().lag() == lag;
      int pieces = isDue ? Math.max(1, fifo.pieces()) : 0;
      firstPieces.add(whole.extend(fifo.peer(), fifo.role(), EVERY_CHUNK, pieces));
      if (isDue && fifo.pieces() == 0 && fifo.sends()) {
        emptySends.add(firstPieces.getLast());
      } else if (isDue && fifo.pieces() == 0) {
        whole.add(EVERY_CHUNK, 0, 0).from(firstPieces.getLast());
      }
    }
    for (ReduceCopy operation : step.operations) {
      if (operation.timing().lag() == lag) {
        whole.operations.add(operation.map(operand -> ProgramStep.moved(operand, firstPieces)));
      }
    }
    emptySends.forEach(piece -> whole.add(EVERY_CHUNK, 0, 0).to(piece));
  }
}
