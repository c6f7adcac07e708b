package io.jccl.program;

/**
 * A source or target of a reduce-copy: a block of an area, or a piece of the message in one of the
 * step's FIFOs.
 */
public record Operand(OperandArea area, int fifo, int index) {
  /** The kinds of memory that an operand can be in. */
  public enum OperandArea {
    INPUT,
    OUTPUT,
    SCRATCH,
    FIFO;

    Operand block(int index) {
      return new Operand(this, 0, index);
    }
  }
}
