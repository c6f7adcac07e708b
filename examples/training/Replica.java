package training;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.ReduceOp;
import io.jccl.Work;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

/** One rank's part in data-parallel training. All the collectives are here. */
final class Replica {
  private static final int ROOT = 0;

  private final Communicator comm;
  private final Model model;
  private final Network network;

  /**
   * All ranks copy the model that is furthest ahead. At the start that is rank 0's. After a failure
   * some may have finished one step more than others, and a replacement has none.
   */
  Replica(Communicator comm, Model model) {
    this.comm = comm;
    this.model = model;
    this.network = model.network;
    int[] steps = new int[comm.size()];
    comm.allGather(Buffer.of(new int[] {model.steps()}), Buffer.of(steps));
    int leader = 0;
    for (int rank = 1; rank < steps.length; rank++) {
      leader = steps[rank] > steps[leader] ? rank : leader;
    }
    // The broadcast goes through a copy, since a call that fails leaves its output undefined.
    model.load(comm.broadcastBytes(model.save(), leader));
  }

  /**
   * Trains on a batch that all ranks divide among them. If the step fails, the model is unchanged.
   */
  void step(Images images, List<Integer> batch, float rate) {
    List<Work> buckets = new ArrayList<>();
    double loss =
        network.backpropagate(
            images,
            ownShare(batch),
            layer -> {
              // This layer's gradient is summed while those of earlier layers are computed.
              Buffer bucket = Buffer.of(layer.gradient);
              buckets.add(comm.submit(calls -> calls.allReduce(bucket, bucket, ReduceOp.SUM)));
            });
    buckets.forEach(Work::await);
    // Shares may differ in size, so the sums are divided by the batch size, not the rank count.
    double meanLoss = sum(loss) / batch.size();
    model.advance(rate / batch.size(), meanLoss);
  }

  /** Returns the fraction of the images that the network classifies correctly. */
  double accuracy(Images images) {
    long correct =
        ownShare(IntStream.range(0, images.count()).boxed().toList()).stream()
            .filter(image -> network.classify(images.pixels(image)) == images.label(image))
            .count();
    return sum((double) correct) / images.count();
  }

  /** Whether every rank has the root's weights, bit for bit. */
  boolean isIdenticalEverywhere() {
    int differing = 0;
    for (Layer layer : network.layers) {
      float[] rootWeights = new float[layer.weights.length];
      comm.broadcast(Buffer.of(layer.weights), Buffer.of(rootWeights), ROOT);
      differing += Arrays.equals(rootWeights, layer.weights) ? 0 : 1;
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
