package training;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;

/** Chooses the images of each step. The choice depends only on the step, so all ranks agree. */
final class Batches {
  static final int SIZE = 100;

  private final int images;
  private List<Integer> order = List.of();
  private int epoch = -1;

  Batches(int images) {
    this.images = images;
  }

  List<Integer> of(int step) {
    int seen = step * SIZE;
    if (epoch != seen / images) {
      epoch = seen / images;
      order = new ArrayList<>(IntStream.range(0, images).boxed().toList());
      Collections.shuffle(order, new Random(epoch + 1L));
    }
    return order.subList(seen % images, seen % images + SIZE);
  }
}
