package io.jccl.program;

/** A piece of memory: a block of an area, or a cell of the message at one of the step's ports. */
public record Operand(Area area, int port, int index) {
  /** Where memory lies. */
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
