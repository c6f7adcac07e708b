package io.jccl.bench;

import static io.jccl.DataType.FLOAT32;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.CudaDevice;
import io.jccl.CudaStream;
import io.jccl.ReduceOp;
import java.io.IOException;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Scanner;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Phaser;

/**
 * Times float32 all-reduce among threads that share GPU 0, as peers/nccl_perf.cpp does. The
 * argument is the number of ranks, and each line of standard input lists sizes in bytes.
 */
final class GpuTimer {
  /** Calls before the first measurement: HotSpot's last tier begins at 15,000. */
  private static final int FIRST_USE_CALLS = 30_000;

  private final Communicator comm;
  private final CudaStream stream;
  private final Collectives enqueued;
  private final Phaser together;

  private GpuTimer(Communicator comm, CudaStream stream, Phaser together) {
    this.comm = comm;
    this.stream = stream;
    this.together = together;
    enqueued = comm.on(stream);
  }

  static void main(String[] args) throws IOException {
    int size = Integer.parseInt(args[0]);
    CudaDevice device = CudaDevice.of(0);
    Config config = Config.builder().device(device).build();
    Phaser together = new Phaser(size);
    List<GpuTimer> ranks =
        Communicator.initAll(Collections.nCopies(size, config)).stream()
            .map(comm -> new GpuTimer(comm, device.newStream(), together))
            .toList();
    long warmUpBytes = 1024;
    for (int done = 0; done < FIRST_USE_CALLS; done += size * Report.BATCHES * calls(warmUpBytes)) {
      microseconds(ranks, warmUpBytes);
    }
    for (String line = IO.readln(); line != null; line = IO.readln()) {
      for (long bytes : new Scanner(line).tokens().mapToLong(Long::parseLong).toArray()) {
        Jit.awaitIdle();
        Report.line(bytes, microseconds(ranks, bytes));
      }
      Report.end();
    }
    for (GpuTimer rank : ranks) {
      rank.comm.close();
      rank.stream.close();
    }
  }

  private static int calls(long bytes) {
    return bytes > 8 << 20 ? 10 : 100;
  }

  /** Runs each rank on a thread. They all see the same wall clock, so rank 0's time serves. */
  private static double microseconds(List<GpuTimer> ranks, long bytes) {
    List<CompletableFuture<Double>> times = ranks.stream().map(rank -> rank.start(bytes)).toList();
    times.forEach(CompletableFuture::join);
    return times.getFirst().join();
  }

  private CompletableFuture<Double> start(long bytes) {
    return CompletableFuture.supplyAsync(() -> time(bytes), Thread.ofPlatform()::start)
        .exceptionally(
            failure -> {
              // Exits at once, since the other ranks would wait for this one for ever.
              failure.printStackTrace();
              System.exit(1);
              return Double.NaN;
            });
  }

  private double time(long bytes) {
    float[] values = new float[Math.toIntExact(bytes / Float.BYTES)];
    Buffer host = Buffer.of(values);
    try (Buffer send = comm.allocate(FLOAT32, values.length);
        Buffer recv = comm.allocate(FLOAT32, values.length)) {
      Pattern.input(FLOAT32, comm.rank()).write(host);
      host.copyTo(send);
      Arrays.fill(values, Float.NaN);
      host.copyTo(recv);
      double[] batches = new double[Report.BATCHES];
      for (int i = 0; i < batches.length; i++) {
        batches[i] = batch(send, recv, calls(bytes));
      }
      recv.copyTo(host);
      Pattern.reduced(FLOAT32, Reduction.SUM, comm.size())
          .check(host, "all-reduce on the GPU, on rank " + comm.rank());
      return Report.median(batches);
    }
  }

  private double batch(Buffer send, Buffer recv, int calls) {
    together.arriveAndAwaitAdvance();
    long start = System.nanoTime();
    for (int i = 0; i < calls; i++) {
      enqueued.allReduce(send, recv, ReduceOp.SUM);
    }
    stream.synchronize();
    together.arriveAndAwaitAdvance();
    return (System.nanoTime() - start) / 1e3 / calls;
  }
}
