package io.jccl.program;

/** A piece of memory: a block of an area, or a cell of the message at one of the step's ports. */
public record Place(Area area, int port, int index) {
  /** Where memory lies. */
  public enum Area {
    INPUT,
    OUTPUT,
    SCRATCH,
    PORT;

    Place block(int index) {
      return new Place(this, 0, index);
    }
  }
}
