package io.jccl.bench;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.Communicator;
import io.jccl.DataType;
import io.jccl.ReduceOp;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.Arrays;
import java.util.Random;
import java.util.function.Consumer;

/**
 * One rank that averages 150 separate buffers of about 1 KB in place, as for a small model's
 * gradients, and prints the median microseconds for all of them. With the argument {@code group} it
 * makes a call for each in one group. With {@code packed} it copies them into and out of one
 * buffer.
 */
final class GroupTimer {
  private static final int BUFFERS = 150;
  private static final long WARM_UP_NANOS = 3_000_000_000L;
  private static final int BATCHES = 21;
  private static final int BATCH_STEPS = 100;

  private final Communicator comm;
  private final MemorySegment[] segments = new MemorySegment[BUFFERS];
  private final Buffer[] buffers = new Buffer[BUFFERS];
  private final MemorySegment bucket;
  private final Buffer bucketBuffer;
  private final Consumer<Collectives> calls = this::addCalls;

  private GroupTimer(Communicator comm) {
    this.comm = comm;
    Random sizes = new Random(1);
    long bytes = 0;
    for (int i = 0; i < BUFFERS; i++) {
      segments[i] = Arena.global().allocate(ValueLayout.JAVA_FLOAT, sizes.nextInt(128, 384));
      buffers[i] = Buffer.of(segments[i], DataType.FLOAT32);
      segments[i].set(ValueLayout.JAVA_FLOAT, 0, i + comm.rank());
      bytes += segments[i].byteSize();
    }
    bucket = Arena.global().allocate(bytes, 64);
    bucketBuffer = Buffer.of(bucket, DataType.FLOAT32);
  }

  static void main(String[] args) {
    try (Communicator comm = Communicator.fromEnvironment()) {
      GroupTimer timer = new GroupTimer(comm);
      timer.run(args[0].equals("group") ? timer::group : timer::packed);
    }
  }

  private void run(Runnable step) {
    long[] elapsed = new long[1];
    for (long start = System.nanoTime(); elapsed[0] < WARM_UP_NANOS; ) {
      time(step);
      elapsed[0] = System.nanoTime() - start;
      comm.broadcast(Buffer.of(elapsed), Buffer.of(elapsed), 0);
    }
    double[] micros = new double[BATCHES];
    Arrays.setAll(micros, _ -> time(step));
    Arrays.sort(micros);
    for (int i = 0; i < BUFFERS; i++) {
      if (segments[i].get(ValueLayout.JAVA_FLOAT, 0) != i + (comm.size() - 1) / 2f) {
        throw new IllegalStateException("the average of buffer " + i + " is wrong");
      }
    }
    IO.print("@ step " + micros[BATCHES / 2] + "\n");
  }

  private static double time(Runnable step) {
    long start = System.nanoTime();
    for (int i = 0; i < BATCH_STEPS; i++) {
      step.run();
    }
    return (System.nanoTime() - start) / 1e3 / BATCH_STEPS;
  }

  private void group() {
    comm.group(calls);
  }

  private void addCalls(Collectives group) {
    for (Buffer buffer : buffers) {
      group.allReduce(buffer, buffer, ReduceOp.AVG);
    }
  }

  private void packed() {
    long offset = 0;
    for (MemorySegment segment : segments) {
      MemorySegment.copy(segment, 0, bucket, offset, segment.byteSize());
      offset += segment.byteSize();
    }
    comm.allReduce(bucketBuffer, bucketBuffer, ReduceOp.AVG);
    offset = 0;
    for (MemorySegment segment : segments) {
      MemorySegment.copy(bucket, offset, segment, 0, segment.byteSize());
      offset += segment.byteSize();
    }
  }
}
