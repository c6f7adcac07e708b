package io.jccl.cli.perf;

import io.jccl.Buffer;
import io.jccl.settings.Compression;
import java.util.Arrays;
import java.util.SplittableRandom;
import org.jspecify.annotations.Nullable;

/** Writes one rank's inputs for a sweep, and checks its outputs. */
final class ResultChecker {
  /** All ranks use the same seed, so that each can compute the inputs of the others. */
  private static final long SEED = 1;

  /**
   * In collectives that only copy data, all ranks read one random pattern, and consecutive ranks
   * start this many elements apart.
   */
  private static final int PHASE_PER_RANK = 389;

  private final int rank;
  private final int phasePerRank;
  private final RepeatingPattern input;
  private final RepeatingPattern expected;
  private final RepeatingPattern wrongValues;
  private final @Nullable Tolerance tolerance;

  /**
   * The number of checked calls so far. It shifts each call's data, so that stale output of an
   * earlier call is detected.
   */
  private long checkedCalls;

  ResultChecker(SweepConfig config, int rank, CompressionRounding rounding) {
    this.rank = rank;
    this.phasePerRank = config.collective().reduces() ? 0 : PHASE_PER_RANK;
    tolerance = rounding.affects(config) ? new Tolerance(config, rounding) : null;
    int terms = tolerance == null ? config.ranks() : Tolerance.MAX_TERMS;
    SplittableRandom random = new SplittableRandom(SEED);
    long[] inputs = new long[RepeatingPattern.PERIOD];
    long[] results = new long[RepeatingPattern.PERIOD];
    for (int i = 0; i < RepeatingPattern.PERIOD; i++) {
      if (config.collective().reduces()) {
        ReductionSample sample =
            ReductionSample.draw(config.type(), config.op(), config.ranks(), terms, random);
        inputs[i] = sample.inputs()[rank];
        results[i] = sample.result();
        if (tolerance != null) {
          tolerance.expect(i, sample);
        }
      } else {
        inputs[i] = random.nextLong();
        results[i] = inputs[i];
      }
    }
    input = new RepeatingPattern(config.type(), inputs);
    expected = new RepeatingPattern(config.type(), results);
    wrongValues =
        new RepeatingPattern(config.type(), Arrays.stream(results).map(bits -> ~bits).toArray());
  }

  void fillWithInput(Buffer buffer) {
    input.fill(buffer, phase(rank, 0));
  }

  /**
   * Fills the outputs with wrong values, and then writes new input. For an in-place call, the input
   * overwrites some of those values.
   */
  void prepare(PreparedCall call) {
    checkedCalls++;
    for (PreparedCall.OutputRange range : call.outputRanges()) {
      wrongValues.fill(range.output(), phase(range.source(), range.from()));
    }
    fillWithInput(call.input());
  }

  /**
   * Returns the number of wrong elements in this rank's output of the call that was prepared last.
   */
  long countWrong(PreparedCall call) {
    long wrong = 0;
    for (PreparedCall.OutputRange range : call.outputRanges()) {
      long phase = phase(range.source(), range.from());
      wrong +=
          tolerance != null && call.bytes() >= Compression.MIN_BYTES
              ? tolerance.countWrong(range.output(), phase)
              : expected.countWrong(range.output(), phase);
    }
    return wrong;
  }

  private long phase(int source, long index) {
    return checkedCalls + (long) source * phasePerRank + index;
  }
}
