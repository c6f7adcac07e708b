package io.jccl.cli.perf;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.LongToDoubleFunction;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class ReductionSampleTest {
  private final Random random = new Random(1);

  @Test
  void encodesAsTheJdkDoes() {
    for (int i = 0; i < 20_000; i++) {
      double value = Math.scalb(random.nextDouble(-1, 1), random.nextInt(-28, 15));
      assertThat(PerfType.DOUBLE.encode(value)).isEqualTo(Double.doubleToLongBits(value));
      assertThat((int) PerfType.FLOAT.encode(value)).isEqualTo(Float.floatToIntBits((float) value));
      assertThat((short) PerfType.HALF.encode((float) value))
          .isEqualTo(Float.floatToFloat16((float) value));
    }
    assertThat(PerfType.BFLOAT16.encode(-3)).isEqualTo(0xc040);
    assertThat(PerfType.F8E4M3.encode(448)).isEqualTo(0x7e);
    assertThat(PerfType.F8E4M3.encode(17)).isEqualTo(PerfType.F8E4M3.encode(16));
    assertThat(PerfType.F8E5M2.encode(57_344)).isEqualTo(0x7b);
  }

  @ParameterizedTest
  @EnumSource(names = {"HALF", "FLOAT", "DOUBLE", "BFLOAT16", "F8E4M3", "F8E5M2"})
  void roundingAtEveryStepInAnyOrderChangesNothing(PerfType type) {
    LongToDoubleFunction decode = decoder(type);
    for (PerfOp op : List.of(PerfOp.SUM, PerfOp.MULSUM, PerfOp.PROD)) {
      for (int ranks : new int[] {1, 2, 3, 8, 11, 300}) {
        for (int i = 0; i < 50; i++) {
          ReductionSample sample = ReductionSample.draw(type, op, ranks, random);
          List<Double> values = new ArrayList<>();
          for (int rank = 0; rank < ranks; rank++) {
            values.add(decode.applyAsDouble(sample.inputs()[rank]) * op.scalar(rank));
          }
          Collections.shuffle(values, random);
          double result =
              values.stream()
                  .reduce(
                      (a, b) ->
                          decode.applyAsDouble(type.encode(op == PerfOp.PROD ? a * b : a + b)))
                  .orElseThrow();
          assertThat(type.encode(result)).as("%s of %s", op, values).isEqualTo(sample.result());
        }
      }
    }
  }

  private static LongToDoubleFunction decoder(PerfType type) {
    if (type == PerfType.DOUBLE) {
      return Double::longBitsToDouble;
    }
    if (type == PerfType.FLOAT) {
      return bits -> Float.intBitsToFloat((int) bits);
    }
    Map<Long, Double> valuesByBits = new HashMap<>();
    for (long twice = -2 * type.exactIntegerLimit();
        twice <= 2 * type.exactIntegerLimit();
        twice++) {
      // Integers are exact in this range, so an integer replaces a half-integer that was rounded to
      // the same bits.
      valuesByBits.merge(
          type.encode(twice / 2.0), twice / 2.0, (a, b) -> a == Math.rint(a) ? a : b);
    }
    return valuesByBits::get;
  }
}
