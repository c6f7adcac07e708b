package io.jccl.program;

/**
 * A source or target of a reduce-copy: a block of an area, or a piece of the message in one of the
 * step's FIFOs.
 */
public record Operand(Area area, int port, int index) {
  /** The kinds of memory that an operand can be in. */
  public enum Area {
    INPUT,
    OUTPUT,
    SCRATCH,
    PORT;

    Operand block(int index) {
      return new Operand(this, 0, index);
    }
  }
}
