package io.jccl.settings;

/** The value of {@code JCCL_PORT_RANGE}. Both ends are inclusive. */
public record PortRange(int low, int high) {
  @Override
  public String toString() {
    return low + "-" + high;
  }
}
