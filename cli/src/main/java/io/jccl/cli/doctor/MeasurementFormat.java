package io.jccl.cli.doctor;

import java.math.BigDecimal;
import java.math.MathContext;

/** Prints measurements. */
final class MeasurementFormat {
  private MeasurementFormat() {}

  /** To three digits. */
  static String of(double value) {
    return BigDecimal.valueOf(value).round(new MathContext(3)).stripTrailingZeros().toPlainString();
  }
}
