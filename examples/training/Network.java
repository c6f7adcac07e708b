package training;

import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;

/** A classifier with two hidden layers and a cross-entropy loss. It does not depend on ranks. */
final class Network {
  final List<Layer> layers =
      List.of(
          new Layer(Images.PIXELS, 128, true),
          new Layer(128, 64, true),
          new Layer(64, Images.CLASSES, false));

  int classify(float[] pixels) {
    return indexOfHighest(activations(pixels).getLast());
  }

  /**
   * Computes the gradient of the summed loss of some images, from the last layer to the first.
   *
   * @param onGradient is given each layer as soon as its gradient is complete
   * @return the summed loss
   */
  double backpropagate(Images images, List<Integer> chosen, Consumer<Layer> onGradient) {
    List<List<float[]>> activations = new ArrayList<>();
    List<float[]> errors = new ArrayList<>();
    double loss = 0;
    for (int image : chosen) {
      activations.add(activations(images.pixels(image)));
      float[] error = softmax(activations.getLast().getLast());
      loss -= Math.log(error[images.label(image)]);
      error[images.label(image)] -= 1;
      errors.add(error);
    }
    for (int depth = layers.size() - 1; depth >= 0; depth--) {
      Layer layer = layers.get(depth);
      for (int i = 0; i < chosen.size(); i++) {
        float[] input = activations.get(i).get(depth);
        layer.addToGradient(input, errors.get(i));
        if (depth > 0) {
          errors.set(i, layer.backward(input, errors.get(i)));
        }
      }
      onGradient.accept(layer);
    }
    return loss;
  }

  /** Returns each layer's input, followed by the classes' scores. */
  private List<float[]> activations(float[] pixels) {
    List<float[]> activations = new ArrayList<>(List.of(pixels));
    for (Layer layer : layers) {
      activations.add(layer.forward(activations.getLast()));
    }
    return activations;
  }

  private static float[] softmax(float[] scores) {
    float highest = scores[indexOfHighest(scores)];
    float[] probabilities = new float[scores.length];
    float total = 0;
    for (int i = 0; i < scores.length; i++) {
      probabilities[i] = (float) Math.exp(scores[i] - highest);
      total += probabilities[i];
    }
    for (int i = 0; i < probabilities.length; i++) {
      probabilities[i] /= total;
    }
    return probabilities;
  }

  private static int indexOfHighest(float[] values) {
    int highest = 0;
    for (int i = 1; i < values.length; i++) {
      if (values[i] > values[highest]) {
        highest = i;
      }
    }
    return highest;
  }
}
