package io.jccl.program;

import io.jccl.program.FifoAccess.FifoRole;
import io.jccl.program.Operand.OperandArea;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;

/**
 * One step of a program. The kernel waits until the step's FIFOs are ready, runs its operations,
 * and then passes the messages on. The operations are independent, and may run in any order.
 */
public final class ProgramStep {
  final List<FifoAccess> fifos = new ArrayList<>();
  final List<ReduceCopy> operations = new ArrayList<>();

  ProgramStep() {}

  /** Not to be changed. */
  public List<FifoAccess> fifos() {
    return fifos;
  }

  /** Not to be changed. */
  public List<ReduceCopy> operations() {
    return operations;
  }

  /** Returns the timings that occur in the step. It is due whenever one of them is. */
  public Set<Timing> timings() {
    Set<Timing> timings = new LinkedHashSet<>();
    for (FifoAccess fifo : fifos) {
      timings.add(fifo.timing());
    }
    for (ReduceCopy operation : operations) {
      timings.add(operation.timing());
    }
    return timings;
  }

  /** Whether the step has anything to do in an iteration. */
  public boolean isDue(ChunkLayout layout, int iteration) {
    for (int i = 0; i < fifos.size(); i++) {
      if (fifos.get(i).timing().chunksDue(layout, iteration) > 0) {
        return true;
      }
    }
    for (int i = 0; i < operations.size(); i++) {
      if (operations.get(i).timing().chunksDue(layout, iteration) > 0) {
        return true;
      }
    }
    return false;
  }

  int cost() {
    int cost = 0;
    for (ReduceCopy operation : operations) {
      cost += operation.cost();
    }
    return cost;
  }

  int operandCount() {
    int count = 0;
    for (ReduceCopy operation : operations) {
      count += operation.operandCount();
    }
    return count;
  }

  boolean sends() {
    return fifos.stream().anyMatch(FifoAccess::sends);
  }

  /** Adds an operation that has no operands yet. */
  ReduceCopy add(Timing timing, int channel, int block) {
    operations.add(new ReduceCopy(timing, channel, block));
    return operations.getLast();
  }

  /** Lengthens the message in a FIFO by some pieces, or none. Returns the first of them. */
  Operand extend(int peer, FifoRole role, Timing timing, int pieces) {
    int fifo = indexOf(peer, role);
    if (fifo < 0) {
      fifo = fifos.size();
      fifos.add(new FifoAccess(peer, role, 0, timing));
    }
    FifoAccess before = fifos.get(fifo);
    if (!before.timing().equals(timing)) {
      throw new IllegalStateException("a step has two messages on one FIFO: " + before);
    }
    fifos.set(fifo, new FifoAccess(peer, role, before.pieces() + pieces, timing));
    return Operand.piece(fifo, before.pieces());
  }

  int indexOf(int peer, FifoRole role) {
    for (int i = 0; i < fifos.size(); i++) {
      if (fifos.get(i).peer() == peer && fifos.get(i).role() == role) {
        return i;
      }
    }
    return -1;
  }

  /** Returns a step that does the same one iteration later. */
  ProgramStep later() {
    ProgramStep later = new ProgramStep();
    for (FifoAccess fifo : fifos) {
      later.extend(fifo.peer(), fifo.role(), fifo.timing().later(1), fifo.pieces());
    }
    operations.forEach(operation -> later.operations.add(operation.later()));
    return later;
  }

  /** Adds another step's work. Where both use a FIFO, its pieces follow this step's. */
  void merge(ProgramStep other) {
    List<Operand> firstPieces = new ArrayList<>();
    for (FifoAccess fifo : other.fifos) {
      firstPieces.add(extend(fifo.peer(), fifo.role(), fifo.timing(), fifo.pieces()));
    }
    for (ReduceCopy operation : other.operations) {
      operations.add(operation.map(operand -> moved(operand, firstPieces)));
    }
  }

  /** Returns an operand in another step, given where each of its step's messages starts there. */
  static Operand moved(Operand operand, List<Operand> firstPieces) {
    if (operand.area() != OperandArea.FIFO) {
      return operand;
    }
    Operand first = firstPieces.get(operand.fifo());
    return new Operand(
        OperandArea.FIFO, first.fifo(), first.index() + operand.index(), operand.isUnscaled());
  }
}
