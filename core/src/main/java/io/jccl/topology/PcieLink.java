package io.jccl.topology;

import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A PCIe link. Its generation or width is 0 if unknown. */
public record PcieLink(int generation, int width) {
  public static final PcieLink UNKNOWN = new PcieLink(0, 0);

  /** The speed of one PCIe lane in GT/s, indexed by generation. */
  private static final List<Double> SPEEDS = List.of(0.0, 2.5, 5.0, 8.0, 16.0, 32.0, 64.0, 128.0);

  private static final Pattern SPEED = Pattern.compile("(?i)\\s*(\\d{1,3}(?:\\.\\d)?)\\s*GT/s");

  /** Returns the generation for a speed such as {@code 16.0 GT/s PCIe}; 0 if unknown. */
  static int generation(String speed) {
    Matcher number = SPEED.matcher(speed);
    return number.lookingAt() ? Math.max(0, SPEEDS.indexOf(Double.valueOf(number.group(1)))) : 0;
  }

  public boolean isKnown() {
    return generation > 0 && width > 0;
  }

  /** Returns the GB/s in one direction, after line encoding overhead; 0 if unknown. */
  public double rate() {
    return SPEEDS.get(generation) * width / 8 * (generation <= 2 ? 0.8 : 128.0 / 130);
  }

  @Override
  public String toString() {
    return isKnown() ? "PCIe " + generation + ".0 x" + width : "PCIe";
  }
}
