package training;

import io.jccl.Communicator;
import java.io.IOException;
import java.io.OutputStream;
import java.io.PrintStream;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Random;
import java.util.stream.IntStream;

/**
 * Trains a small network on Fashion-MNIST, with each batch divided among the ranks.
 *
 * <pre>
 * bin/jccl run -n 2 java -cp "$(bin/jccl classpath)" examples/training/Train.java
 * </pre>
 */
final class Train {
  private static final int BATCH = 100;
  private static final float FIRST_RATE = 0.05f;
  private static final long SEED = 1;

  private final Replica replica;
  private final PrintStream results;
  private final PrintStream progress;

  private Train(Communicator comm) {
    replica = new Replica(comm, new Random(SEED));
    PrintStream silent = new PrintStream(OutputStream.nullOutputStream());
    results = comm.rank() == 0 ? System.out : silent;
    progress = comm.rank() == 0 ? System.err : silent;
  }

  static void main(String[] args) {
    try {
      Options options = Options.parse(args);
      run(options.steps(), Images.training(options.data()), Images.test(options.data()));
    } catch (IllegalArgumentException | IOException e) {
      System.err.println(e.getMessage());
      System.exit(2);
    }
  }

  private static void run(int steps, Images training, Images test) {
    try (Communicator comm = Communicator.fromEnvironment()) {
      Train job = new Train(comm);
      job.printCurve(job.learn(training, steps));
      job.results.printf(Locale.ROOT, "test accuracy %.2f%%%n", 100 * job.replica.accuracy(test));
      if (!job.replica.isIdenticalEverywhere()) {
        throw new IllegalStateException("the ranks' weights differ");
      }
      job.results.printf("identical weights on %d of %<d ranks%n", comm.size());
    }
  }

  /** Returns each step's loss. All ranks shuffle with one seed, so they see the same batches. */
  private double[] learn(Images images, int steps) {
    List<Integer> order = new ArrayList<>(IntStream.range(0, images.count()).boxed().toList());
    Random random = new Random(SEED);
    double[] losses = new double[steps];
    long start = System.nanoTime();
    for (int step = 0; step < steps; step++) {
      int first = step * BATCH % images.count();
      if (first == 0) {
        Collections.shuffle(order, random);
      }
      float rate = FIRST_RATE * (steps - step) / steps;
      losses[step] = replica.step(images, order.subList(first, first + BATCH), rate);
      int done = step + 1;
      if (done % 20 == 0 || done == steps) {
        double imagesPerSecond = done * BATCH * 1e9 / (System.nanoTime() - start);
        progress.printf(
            "\rstep %d of %d, loss %.3f, %6.0f images/s", done, steps, losses[step], imagesPerSecond);
      }
    }
    progress.println();
    return losses;
  }

  /** Prints the mean loss of each tenth of the run. */
  private void printCurve(double[] losses) {
    int span = Math.ceilDiv(losses.length, 10);
    for (int from = 0; from < losses.length; from += span) {
      int to = Math.min(from + span, losses.length);
      double mean = Arrays.stream(losses, from, to).average().orElseThrow();
      results.printf(Locale.ROOT, "steps %4d to %4d: loss %.5f%n", from + 1, to, mean);
    }
  }
}
