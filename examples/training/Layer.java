package training;

import java.nio.FloatBuffer;
import java.util.Arrays;
import java.util.Random;

/** A fully connected layer, with or without a ReLU after it. It does not depend on ranks. */
final class Layer {
  private static final float MOMENTUM = 0.9f;

  /** A row of weights for each input, and then a row of biases. */
  final float[] weights;

  /** The loss's gradient, laid out like the weights. */
  final float[] gradient;

  private final float[] velocity;
  private final int inputs;
  private final int outputs;
  private final boolean relu;

  Layer(int inputs, int outputs, boolean relu) {
    this.inputs = inputs;
    this.outputs = outputs;
    this.relu = relu;
    weights = new float[(inputs + 1) * outputs];
    gradient = new float[weights.length];
    velocity = new float[weights.length];
  }

  void randomize(Random random) {
    for (int i = 0; i < inputs * outputs; i++) {
      weights[i] = (float) random.nextGaussian(0, Math.sqrt(2.0 / inputs));
    }
  }

  float[] forward(float[] input) {
    float[] output = Arrays.copyOfRange(weights, inputs * outputs, weights.length);
    for (int i = 0; i < inputs; i++) {
      addScaled(input[i], weights, i * outputs, output, 0);
    }
    if (relu) {
      for (int o = 0; o < outputs; o++) {
        output[o] = Math.max(0, output[o]);
      }
    }
    return output;
  }

  /**
   * Adds one example to the gradient. {@code error} is the loss's derivative with respect to the
   * weighted sums.
   */
  void addToGradient(float[] input, float[] error) {
    for (int i = 0; i < inputs; i++) {
      addScaled(input[i], error, 0, gradient, i * outputs);
    }
    addScaled(1, error, 0, gradient, inputs * outputs);
  }

  /** Returns the error of the previous layer, whose ReLU produced this input. */
  float[] backward(float[] input, float[] error) {
    float[] previousError = new float[inputs];
    for (int i = 0; i < inputs; i++) {
      if (input[i] > 0) {
        for (int o = 0; o < outputs; o++) {
          previousError[i] += weights[i * outputs + o] * error[o];
        }
      }
    }
    return previousError;
  }

  /** Takes a step of gradient descent with momentum, and clears the gradient. */
  void descend(float rate) {
    for (int i = 0; i < weights.length; i++) {
      velocity[i] = MOMENTUM * velocity[i] + gradient[i];
      weights[i] -= rate * velocity[i];
    }
    Arrays.fill(gradient, 0);
  }

  /** Returns how many bytes {@link #save} writes. */
  int savedBytes() {
    return 2 * weights.length * Float.BYTES;
  }

  void save(FloatBuffer saved) {
    saved.put(weights).put(velocity);
  }

  /** Restores the saved state, and clears the gradient of a step that failed. */
  void load(FloatBuffer saved) {
    saved.get(weights).get(velocity);
    Arrays.fill(gradient, 0);
  }

  private void addScaled(float scale, float[] from, int fromRow, float[] to, int toRow) {
    if (scale != 0) { // Half of all pixels and activations are zero.
      for (int o = 0; o < outputs; o++) {
        to[toRow + o] += scale * from[fromRow + o];
      }
    }
  }
}
