package training;

import java.io.OutputStream;
import java.io.PrintStream;
import java.util.List;
import java.util.Locale;

/** Prints the progress and results while one set of ranks trains. */
final class Report {
  private static final int STEPS_PER_LINE = 20;

  private final Model model;
  private final int steps;
  private final PrintStream results;
  private final PrintStream progress;
  private int firstStep;
  private long startNanos;

  Report(Model model, int steps, boolean prints) {
    this.model = model;
    this.steps = steps;
    PrintStream silent = new PrintStream(OutputStream.nullOutputStream());
    results = prints ? System.out : silent;
    progress = prints ? System.err : silent;
  }

  void start(int ranks) {
    firstStep = model.steps();
    startNanos = System.nanoTime();
    progress.printf("%n%d %s from step %d%n", ranks, ranks == 1 ? "rank" : "ranks", firstStep + 1);
  }

  void progress() {
    int done = model.steps();
    if (done % STEPS_PER_LINE == 0 || done == steps) {
      double rate = (done - firstStep) * Batches.SIZE * 1e9 / (System.nanoTime() - startNanos);
      progress.printf(
          "\rstep %d of %d, loss %.3f, %6.0f images/s ", done, steps, model.losses.getLast(), rate);
    }
  }

  /** Prints the mean loss of each tenth of the run, and the final results. */
  void results(double accuracy, int ranks) {
    progress.println();
    int span = Math.ceilDiv(steps, 10);
    for (int from = 0; from < steps; from += span) {
      int to = Math.min(from + span, steps);
      double loss = mean(model.losses.subList(from, to));
      results.printf(Locale.ROOT, "steps %4d to %4d: loss %.5f%n", from + 1, to, loss);
    }
    results.printf(Locale.ROOT, "test accuracy %.2f%%%n", 100 * accuracy);
    results.printf("identical weights on %d of %<d ranks%n", ranks);
  }

  private static double mean(List<Float> values) {
    return values.stream().mapToDouble(Float::doubleValue).average().orElseThrow();
  }
}
