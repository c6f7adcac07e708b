package io.jccl.program;

import io.jccl.program.FifoAccess.Role;
import java.util.ArrayList;
import java.util.List;

/**
 * One step of a program. The kernel waits until all of the step's FIFOs are ready, runs its
 * reduce-copy operations in order, and then passes the messages on.
 */
public final class ProgramStep {
  private final boolean isOnce;
  final List<FifoAccess> ports = new ArrayList<>();
  final List<ReduceCopy> cells = new ArrayList<>();

  /** A step that {@code isOnce} runs for the last chunk only. */
  ProgramStep(boolean isOnce) {
    this.isOnce = isOnce;
  }

  public boolean isOnce() {
    return isOnce;
  }

  /** Not to be changed. */
  public List<FifoAccess> ports() {
    return ports;
  }

  /** Returns the index of a FIFO access, which is added with an empty message if it is new. */
  int open(int peer, Role role) {
    int index = indexOf(peer, role);
    if (index < 0) {
      ports.add(new FifoAccess(peer, role, 0));
    }
    return index < 0 ? ports.size() - 1 : index;
  }

  /** Lengthens the message in a FIFO by one piece, and returns that piece. */
  Operand extend(int peer, Role role) {
    int port = open(peer, role);
    int cell = ports.get(port).argument();
    ports.set(port, new FifoAccess(peer, role, cell + 1));
    return new Operand(Operand.Area.PORT, port, cell);
  }

  int indexOf(int peer, Role role) {
    for (int i = 0; i < ports.size(); i++) {
      if (ports.get(i).peer() == peer && ports.get(i).role() == role) {
        return i;
      }
    }
    return -1;
  }

  /** Adds another step's work. Where both use a FIFO, its pieces follow this step's. */
  void absorb(ProgramStep other) {
    other.ports.forEach(port -> open(port.peer(), port.role()));
    for (ReduceCopy cell : other.cells) {
      List<Operand> sources = adopt(other, cell.sources());
      cells.add(new ReduceCopy(cell.mode(), cell.block(), sources, adopt(other, cell.targets())));
    }
  }

  private List<Operand> adopt(ProgramStep other, List<Operand> operands) {
    List<Operand> adopted = new ArrayList<>(operands);
    adopted.replaceAll(
        operand -> {
          if (operand.area() != Operand.Area.PORT) {
            return operand;
          }
          FifoAccess port = other.ports.get(operand.port());
          return extend(port.peer(), port.role());
        });
    return adopted;
  }
}
