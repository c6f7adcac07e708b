package io.jccl.cli.text;

import java.math.BigDecimal;
import java.math.RoundingMode;
import java.util.List;

/** Formats sizes, rates, times and counts for people to read. */
public final class Units {
  private static final List<String> BYTES = List.of("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB");

  private Units() {}

  /** Formats a number with at most two decimals. */
  public static String number(double value) {
    return BigDecimal.valueOf(value)
        .setScale(2, RoundingMode.HALF_UP)
        .stripTrailingZeros()
        .toPlainString();
  }

  public static String bytes(long bytes) {
    int power = (63 - Long.numberOfLeadingZeros(bytes | 1)) / 10;
    return number(Math.scalb((double) bytes, -10 * power)) + " " + BYTES.get(power);
  }

  public static String rate(double gigabytesPerSecond) {
    return "%.2f GB/s".formatted(gigabytesPerSecond);
  }

  public static String time(double micros) {
    return micros < 1e3
        ? number(micros) + " µs"
        : micros < 1e6 ? number(micros / 1e3) + " ms" : number(micros / 1e6) + " s";
  }

  /**
   * Formats a fraction as a percentage. It rounds down, so that a value just under a threshold does
   * not appear to reach it.
   */
  public static String percent(double fraction) {
    return (long) (fraction * 100 + 1e-9) + "%";
  }

  /** Formats a count with its noun, as in {@code 4 ranks}. */
  public static String count(long count, String noun) {
    return count + " " + noun + (count == 1 ? "" : "s");
  }
}
