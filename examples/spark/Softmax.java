package spark;

import static training.Images.CLASSES;
import static training.Images.PIXELS;

import java.util.Arrays;
import java.util.List;

/** Implements softmax regression, independently of Spark and of ranks. */
final class Softmax {
  /** A class has a weight for each pixel, and then its bias. */
  private static final int ROW = PIXELS + 1;

  private static final int WEIGHTS = CLASSES * ROW;
  private static final double FIRST_RATE = 0.2;

  private Softmax() {}

  static double[] newWeights() {
    return new double[WEIGHTS];
  }

  /** Returns a zero gradient. Its last element counts the samples that are added to it. */
  static double[] newGradient() {
    return new double[WEIGHTS + 1];
  }

  static double[] addGradient(double[] gradient, double[] weights, Sample sample) {
    double[] errors = probabilities(weights, sample);
    errors[sample.label]--;
    for (int c = 0; c < CLASSES; c++) {
      for (int i = 0; i < PIXELS; i++) {
        gradient[c * ROW + i] += errors[c] * sample.pixels[i];
      }
      gradient[c * ROW + PIXELS] += errors[c];
    }
    gradient[WEIGHTS]++;
    return gradient;
  }

  /** Takes one step of gradient descent, with a learning rate that decays to zero. */
  static void descend(double[] weights, double[] gradient, int step, int steps) {
    double rate = FIRST_RATE * (steps - step) / steps / gradient[WEIGHTS];
    Arrays.setAll(weights, i -> weights[i] - rate * gradient[i]);
  }

  static double accuracy(double[] weights, List<Sample> samples) {
    return (double) samples.stream().filter(s -> isCorrect(weights, s)).count() / samples.size();
  }

  private static boolean isCorrect(double[] weights, Sample sample) {
    double[] probabilities = probabilities(weights, sample);
    return Arrays.stream(probabilities).allMatch(p -> p <= probabilities[sample.label]);
  }

  private static double[] probabilities(double[] weights, Sample sample) {
    double[] scores = new double[CLASSES];
    for (int c = 0; c < CLASSES; c++) {
      scores[c] = weights[c * ROW + PIXELS];
      for (int i = 0; i < PIXELS; i++) {
        scores[c] += weights[c * ROW + i] * sample.pixels[i];
      }
    }
    double highest = Arrays.stream(scores).max().orElseThrow();
    double[] odds = Arrays.stream(scores).map(score -> Math.exp(score - highest)).toArray();
    double total = Arrays.stream(odds).sum();
    return Arrays.stream(odds).map(each -> each / total).toArray();
  }
}
