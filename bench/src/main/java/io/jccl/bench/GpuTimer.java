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
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Scanner;
import java.util.concurrent.Phaser;

/**
 * Times float32 all-reduce among threads that share GPU 0, as peers/nccl_perf.cpp does. The
 * argument is the number of ranks. Each line of standard input gives a kind of stream and sizes in
 * bytes. On a {@code private} stream one kernel serves all ranks; an {@code exposed} one could hold
 * the user's kernels too, so there each rank launches its own, as with NCCL.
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
    List<Communicator> comms = Communicator.initAll(size, config);
    Map<String, List<GpuTimer>> byStream = new HashMap<>();
    for (String kind : List.of("private", "exposed")) {
      List<GpuTimer> ranks =
          comms.stream().map(comm -> new GpuTimer(comm, stream(device, kind), together)).toList();
      byStream.put(kind, ranks);
      long bytes = 1024;
      for (int done = 0; done < FIRST_USE_CALLS; done += size * Report.BATCHES * calls(bytes)) {
        microseconds(ranks, bytes);
      }
    }
    for (String line = IO.readln(); line != null; line = IO.readln()) {
      Scanner request = new Scanner(line);
      List<GpuTimer> ranks = Objects.requireNonNull(byStream.get(request.next()), line);
      for (long bytes : request.tokens().mapToLong(Long::parseLong).toArray()) {
        Jit.awaitIdle();
        Report.line(bytes, microseconds(ranks, bytes));
      }
      Report.end();
    }
    comms.forEach(Communicator::close);
    byStream.values().forEach(ranks -> ranks.forEach(rank -> rank.stream.close()));
  }

  private static CudaStream stream(CudaDevice device, String kind) {
    CudaStream stream = device.newStream();
    if (kind.equals("exposed")) {
      stream.handle(); // Asking for it is what exposes a stream.
    }
    return stream;
  }

  private static int calls(long bytes) {
    return bytes > 8 << 20 ? 10 : 100;
  }

  /** Runs each rank on a thread. They all see the same wall clock, so rank 0's time serves. */
  private static double microseconds(List<GpuTimer> ranks, long bytes) {
    return Threads.runAll(ranks, rank -> rank.time(bytes)).getFirst();
  }

  private double time(long bytes) {
    float[] values = new float[Math.toIntExact(bytes / Float.BYTES)];
    Buffer host = Buffer.of(values);
    try (Buffer send = comm.allocate(FLOAT32, values.length);
        Buffer recv = comm.allocate(FLOAT32, values.length)) {
      Pattern.input(FLOAT32, comm.rank()).write(host);
      host.copyTo(send);
      double[] batches = new double[Report.BATCHES];
      for (int i = 0; i < batches.length; i++) {
        batches[i] = batch(send, recv, calls(bytes));
      }
      check(send, recv, host);
      return Report.median(batches);
    }
  }

  /** Makes one more call, on new inputs so that a stale result cannot pass, and checks it. */
  private void check(Buffer send, Buffer recv, Buffer host) {
    Pattern.input(FLOAT32, comm.rank()).from(1).write(host);
    host.copyTo(send);
    host.segment().fill((byte) 0xff);
    host.copyTo(recv);
    batch(send, recv, 1);
    recv.copyTo(host);
    Pattern.reduced(FLOAT32, Reduction.SUM, comm.size())
        .from(1)
        .check(host, "all-reduce on the GPU, on rank " + comm.rank());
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
