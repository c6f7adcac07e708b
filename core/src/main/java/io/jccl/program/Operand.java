package io.jccl.program;

/**
 * A source or target of a reduce-copy.
 *
 * @param fifo for a piece of a message, the index of the step's FIFO access
 * @param index the part of a buffer, the block of scratch memory, or the piece of the message
 * @param isUnscaled whether it is a rank's input, which has yet to be multiplied by its factor
 */
public record Operand(OperandArea area, int fifo, int index, boolean isUnscaled) {
  /** The kinds of memory that an operand can be in. */
  public enum OperandArea {
    INPUT,
    OUTPUT,
    SCRATCH,
    FIFO;

    Operand at(int index) {
      return new Operand(this, 0, index, false);
    }
  }

  static Operand piece(int fifo, int index) {
    return new Operand(OperandArea.FIFO, fifo, index, false);
  }

  Operand unscaled() {
    return new Operand(area, fifo, index, true);
  }

  int encoded() {
    return index << 9 | fifo << 3 | (isUnscaled ? 4 : 0) | area.ordinal();
  }
}
