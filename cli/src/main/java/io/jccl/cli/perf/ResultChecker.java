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
  private static final int RANK_PHASE = 389;

  private final int rank;
  private final int rankPhase;
  private final RepeatingPattern input;
  private final RepeatingPattern result;
  private final RepeatingPattern poison;
  private final @Nullable Tolerance tolerance;

  /**
   * The number of checked calls so far. It shifts each call's data, so that stale output of an
   * earlier call is detected.
   */
  private long round;

  ResultChecker(SweepConfig series, int rank, CompressionRounding rounding) {
    this.rank = rank;
    this.rankPhase = series.collective().reduces() ? 0 : RANK_PHASE;
    tolerance = rounding.affects(series) ? new Tolerance(series, rounding) : null;
    int terms = tolerance == null ? series.ranks() : Tolerance.MOST_TERMS;
    SplittableRandom random = new SplittableRandom(SEED);
    long[] inputs = new long[RepeatingPattern.PERIOD];
    long[] results = new long[RepeatingPattern.PERIOD];
    for (int i = 0; i < RepeatingPattern.PERIOD; i++) {
      if (series.collective().reduces()) {
        ReductionSample sample =
            ReductionSample.draw(series.type(), series.op(), series.ranks(), terms, random);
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
    input = new RepeatingPattern(series.type(), inputs);
    result = new RepeatingPattern(series.type(), results);
    poison =
        new RepeatingPattern(series.type(), Arrays.stream(results).map(bits -> ~bits).toArray());
  }

  void fillWithInput(Buffer buffer) {
    input.fill(buffer, phase(rank, 0));
  }

  /**
   * Fills the outputs with wrong values, and then writes new input. For an in-place call, the input
   * overwrites some of those values.
   */
  void prepare(PreparedCall call) {
    round++;
    for (PreparedCall.Piece piece : call.pieces()) {
      poison.fill(piece.output(), phase(piece.source(), piece.from()));
    }
    fillWithInput(call.input());
  }

  /**
   * Returns the number of wrong elements in this rank's output of the call that was prepared last.
   */
  long countWrong(PreparedCall call) {
    long wrong = 0;
    for (PreparedCall.Piece piece : call.pieces()) {
      long phase = phase(piece.source(), piece.from());
      wrong +=
          tolerance != null && call.bytes() >= Compression.MIN_BYTES
              ? tolerance.countWrong(piece.output(), phase)
              : result.countWrong(piece.output(), phase);
    }
    return wrong;
  }

  private long phase(int source, long index) {
    return round + (long) source * rankPhase + index;
  }
}
