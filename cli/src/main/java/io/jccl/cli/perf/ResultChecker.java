package io.jccl.cli.perf;

import io.jccl.Buffer;
import io.jccl.settings.Compression;
import java.util.Arrays;
import java.util.SplittableRandom;
import org.jspecify.annotations.Nullable;

/** One rank's test data for a series: what it puts into a call, and what must come out. */
final class ResultChecker {
  /** The same on all ranks, which is how each knows the others' inputs. */
  private static final long SEED = 1;

  /** Where data is only copied, all ranks take random bits from one pattern, this far apart. */
  private static final int RANK_PHASE = 389;

  private final int rank;
  private final int rankPhase;
  private final RepeatingPattern input;
  private final RepeatingPattern result;
  private final RepeatingPattern poison;
  private final @Nullable Tolerance tolerance;

  /** Shifts the data of each checked call, so that what an earlier call left behind is wrong. */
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

  /** Makes every output wrong, then writes new input: in place, over some of that. */
  void prepare(PreparedCall call) {
    round++;
    for (PreparedCall.Piece piece : call.pieces()) {
      poison.fill(piece.output(), phase(piece.source(), piece.from()));
    }
    fillWithInput(call.input());
  }

  /** The wrong elements that the call last prepared has left on this rank. */
  long countWrong(PreparedCall call) {
    long wrong = 0;
    for (PreparedCall.Piece piece : call.pieces()) {
      long phase = phase(piece.source(), piece.from());
      wrong +=
          tolerance != null && call.bytes() >= Compression.LEAST_BYTES
              ? tolerance.countWrong(piece.output(), phase)
              : result.countWrong(piece.output(), phase);
    }
    return wrong;
  }

  private long phase(int source, long index) {
    return round + (long) source * rankPhase + index;
  }
}
