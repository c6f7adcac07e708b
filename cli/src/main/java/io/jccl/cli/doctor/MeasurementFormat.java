package io.jccl.cli.doctor;

import java.math.BigDecimal;
import java.math.MathContext;

/** Formats measured values. */
final class MeasurementFormat {
  private MeasurementFormat() {}

  /** Rounds a value to three significant digits. */
  static String of(double value) {
    return BigDecimal.valueOf(value).round(new MathContext(3)).stripTrailingZeros().toPlainString();
  }
}
