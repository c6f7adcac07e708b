package io.jccl.topology;

import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A PCIe link. Its generation or width is 0 if unknown. */
public record PcieLink(int generation, int width) {
  public static final PcieLink UNKNOWN = new PcieLink(0, 0);

  /** Of a lane, in gigatransfers a second, by generation. */
  private static final List<Double> SPEEDS = List.of(0.0, 2.5, 5.0, 8.0, 16.0, 32.0, 64.0, 128.0);

  private static final Pattern SPEED = Pattern.compile("(?i)\\s*(\\d{1,3}(?:\\.\\d)?)\\s*GT/s");

  /** The generation for a text such as {@code 16.0 GT/s PCIe}. */
  static int generation(String speed) {
    Matcher number = SPEED.matcher(speed);
    return number.lookingAt() ? Math.max(0, SPEEDS.indexOf(Double.valueOf(number.group(1)))) : 0;
  }

  public boolean isKnown() {
    return generation > 0 && width > 0;
  }

  /** GB/s one way, less the line code; 0 if unknown. */
  public double rate() {
    return SPEEDS.get(generation) * width / 8 * (generation <= 2 ? 0.8 : 128.0 / 130);
  }

  @Override
  public String toString() {
    return isKnown() ? "PCIe " + generation + ".0 x" + width : "PCIe";
  }
}
