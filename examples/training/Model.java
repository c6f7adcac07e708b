package training;

import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;

/** The state that training changes, which is all that a rank needs to take over from another. */
final class Model {
  final Network network = new Network();

  /** The mean loss of each step so far. */
  final List<Float> losses = new ArrayList<>();

  Model(Random random) {
    network.layers.forEach(layer -> layer.randomize(random));
  }

  int steps() {
    return losses.size();
  }

  /** Applies the complete gradient of a step, and records its loss. */
  void advance(float rate, double loss) {
    network.layers.forEach(layer -> layer.descend(rate));
    losses.add((float) loss);
  }

  byte[] save() {
    int layerBytes = network.layers.stream().mapToInt(Layer::savedBytes).sum();
    byte[] bytes = new byte[layerBytes + steps() * Float.BYTES];
    FloatBuffer saved = ByteBuffer.wrap(bytes).asFloatBuffer();
    network.layers.forEach(layer -> layer.save(saved));
    losses.forEach(saved::put);
    return bytes;
  }

  void load(byte[] bytes) {
    FloatBuffer saved = ByteBuffer.wrap(bytes).asFloatBuffer();
    network.layers.forEach(layer -> layer.load(saved));
    losses.clear();
    while (saved.hasRemaining()) {
      losses.add(saved.get());
    }
  }
}
