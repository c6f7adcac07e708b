package spark;

import java.io.Serializable;
import java.util.List;
import java.util.stream.IntStream;
import training.Images;

/** One image, and the batch that it belongs to. */
final class Sample implements Serializable {
  private static final long serialVersionUID = 1;

  static final int BATCHES = 100;

  final int batch;
  final int label;
  final float[] pixels;

  private Sample(Images images, int index) {
    batch = index % BATCHES;
    label = images.label(index);
    pixels = images.pixels(index);
  }

  /** Returns one of several equal parts of the images. */
  static List<Sample> share(Images images, int part, int parts) {
    return IntStream.range(images.count() * part / parts, images.count() * (part + 1) / parts)
        .mapToObj(index -> new Sample(images, index))
        .toList();
  }
}
