package training;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.ReduceOp;
import io.jccl.Work;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;

/** One rank's copy of the network. All the communication of data-parallel training is here. */
final class Replica {
  private static final int ROOT = 0;

  private final Communicator comm;
  private final Network network = new Network();

  /** One rank draws the first weights, and the others get them by broadcast. */
  Replica(Communicator comm, Random random) {
    this.comm = comm;
    for (Layer layer : network.layers) {
      if (comm.rank() == ROOT) {
        layer.randomize(random);
      }
      Buffer weights = Buffer.of(layer.weights);
      comm.broadcast(weights, weights, ROOT);
    }
  }

  /** Learns from a batch that all ranks divide among them, and returns its mean loss. */
  double step(Images images, List<Integer> batch, float rate) {
    List<Work> buckets = new ArrayList<>();
    double loss =
        network.backpropagate(
            images,
            ownShare(batch),
            layer -> {
              // This layer's gradient travels while the earlier layers' are computed.
              Buffer bucket = Buffer.of(layer.gradient);
              buckets.add(comm.submit(calls -> calls.allReduce(bucket, bucket, ReduceOp.SUM)));
            });
    buckets.forEach(Work::await);
    // Shares may differ in size, so the sum is divided by the images and not by the ranks.
    network.layers.forEach(layer -> layer.descend(rate / batch.size()));
    return sum(loss) / batch.size();
  }

  /** The fraction of the images that the network classifies rightly. */
  double accuracy(Images images) {
    long right =
        ownShare(IntStream.range(0, images.count()).boxed().toList()).stream()
            .filter(image -> network.classify(images.pixels(image)) == images.label(image))
            .count();
    return sum((double) right) / images.count();
  }

  /** Whether every rank has the root's weights, bit for bit. */
  boolean isIdenticalEverywhere() {
    int differing = 0;
    for (Layer layer : network.layers) {
      float[] roots = new float[layer.weights.length];
      comm.broadcast(Buffer.of(layer.weights), Buffer.of(roots), ROOT);
      differing += Arrays.equals(roots, layer.weights) ? 0 : 1;
    }
    return sum(differing) == 0;
  }

  private List<Integer> ownShare(List<Integer> all) {
    int rank = comm.rank();
    return all.subList(all.size() * rank / comm.size(), all.size() * (rank + 1) / comm.size());
  }

  private double sum(double own) {
    double[] value = {own};
    Buffer buffer = Buffer.of(value);
    comm.allReduce(buffer, buffer, ReduceOp.SUM);
    return value[0];
  }
}
