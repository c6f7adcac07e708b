package gpu;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.CudaDevice;
import io.jccl.CudaStream;
import io.jccl.DataType;
import io.jccl.ReduceOp;
import java.util.List;
import java.util.stream.IntStream;

/**
 * Runs a backward pass, in which the program's own kernel computes one layer's gradients while jccl
 * sums those of the layer before. One thread makes the calls of two ranks on GPU 0, which works
 * because calls only enqueue. The argument is the number of elements in a layer.
 */
public final class Overlap {
  private static final int RANKS = 2;
  private static final int LAYERS = 8;

  /** A stand-in for real work. Integers make the sums exact. */
  private static final String KERNEL =
      """
      extern "C" __global__ void backward(int *gradients, long count, long seed) {
        long i = (long)blockIdx.x * blockDim.x + threadIdx.x;
        unsigned x = i + seed;
        for (int round = 0; round < 100; round++) x = (x ^ x >> 15) * 747796405u + 1;
        if (i < count) gradients[i] = x >> 24;
      }
      """;

  /** The program owns the memory and the streams, and jccl only wraps them. */
  private record Rank(Communicator comm, long gradients, CudaStream compute, CudaStream reduce) {}

  private final CudaDevice gpu = CudaDevice.of(0);
  private final Cuda cuda = new Cuda();
  private final long backward = cuda.compile(KERNEL, "backward");
  private final int count;
  private final List<Rank> ranks;

  private Overlap(int count) {
    this.count = count;
    Config config = Config.builder().device(gpu).build();
    ranks = Communicator.initAll(RANKS, config).stream().map(this::newRank).toList();
  }

  private Rank newRank(Communicator comm) {
    return new Rank(
        comm,
        cuda.allocate((long) LAYERS * count * Integer.BYTES),
        gpu.wrapStream(cuda.newStream()),
        gpu.wrapStream(cuda.newStream()));
  }

  public static void main(String[] args) {
    Overlap example = new Overlap(args.length == 0 ? 1 << 24 : Integer.parseInt(args[0]));
    example.backwardPass(0, true); // The first calls are slow.
    example.timePass("in turn", 1, false);
    example.timePass("overlapped", 2, true);
    example.ranks.forEach(rank -> rank.comm.close());
  }

  private void backwardPass(int step, boolean overlap) {
    for (int layer = 0; layer < LAYERS; layer++) {
      for (Rank rank : ranks) {
        int seed = (step * LAYERS + layer) * RANKS + rank.comm.rank();
        cuda.launch(backward, rank.compute.handle(), count, address(rank, layer), count, seed);

        // On its own stream, the sum waits for this layer's kernel but does not delay later ones.
        CudaStream stream = overlap ? rank.reduce : rank.compute;
        cuda.streamWait(stream.handle(), rank.compute.handle());
        Buffer gradients = gradients(rank, layer);
        rank.comm.on(stream).allReduce(gradients, gradients, ReduceOp.SUM);
      }
    }
    for (Rank rank : ranks) {
      rank.compute.synchronize();
      rank.reduce.synchronize();
    }
  }

  private long address(Rank rank, int layer) {
    return rank.gradients + (long) layer * count * Integer.BYTES;
  }

  private Buffer gradients(Rank rank, int layer) {
    return gpu.wrap(address(rank, layer), DataType.INT32, count);
  }

  private void timePass(String label, int step, boolean overlap) {
    long start = System.nanoTime();
    backwardPass(step, overlap);
    double millis = (System.nanoTime() - start) / 1e6;
    List<Long> totals = ranks.stream().map(this::total).toList();
    IO.println("%s: %.2f ms, and the ranks' gradients total %s".formatted(label, millis, totals));
  }

  private long total(Rank rank) {
    int[] values = new int[count];
    long total = 0;
    for (int layer = 0; layer < LAYERS; layer++) {
      gradients(rank, layer).copyTo(Buffer.of(values));
      total += IntStream.of(values).asLongStream().sum();
    }
    return total;
  }
}
