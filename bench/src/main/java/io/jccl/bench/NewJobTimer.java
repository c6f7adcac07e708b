package io.jccl.bench;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.DataType;
import io.jccl.ReduceOp;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;

/**
 * One rank of a job that times its calls from the moment that init returns, with no warm-up of its
 * own. The argument is the size of a call in bytes. Each figure is the microseconds of a call, as a
 * mean over a range of calls on this rank.
 */
final class NewJobTimer {
  private static final int FEW_CALLS = 20;
  private static final int LARGER = 8;
  private static final double WINDOW_SECONDS = 0.1;
  private static final double WARM_SECONDS = 4;

  private final Communicator comm;
  private final long bytes;
  private final MemorySegment input;
  private final MemorySegment output;
  private final StringBuilder report = new StringBuilder();

  private NewJobTimer(Communicator comm, long bytes) {
    this.comm = comm;
    this.bytes = bytes;
    long capacity = bytes * Math.max(LARGER, comm.size());
    input = Arena.global().allocate(capacity, 4096);
    output = Arena.global().allocate(capacity, 4096);
    for (int i = 0; i < capacity / Float.BYTES; i++) {
      input.setAtIndex(ValueLayout.JAVA_FLOAT, i, 1);
    }
  }

  static void main(String[] args) {
    try (Communicator comm = Communicator.fromEnvironment()) {
      new NewJobTimer(comm, Long.parseLong(args[0])).run();
    }
  }

  private void run() {
    Runnable sum = allReduce(bytes, DataType.FLOAT32, ReduceOp.SUM);
    Runnable larger = allReduce(LARGER * bytes, DataType.FLOAT32, ReduceOp.SUM);
    Runnable otherType = allReduce(bytes, DataType.INT64, ReduceOp.MAX);
    Buffer part = Buffer.of(input.asSlice(0, bytes), DataType.FLOAT32);
    Buffer whole = Buffer.of(output.asSlice(0, bytes * comm.size()), DataType.FLOAT32);
    Runnable gather = () -> comm.allGather(part, whole);
    long start = System.nanoTime();
    timeFirstCalls("first", sum);
    time(sum, 100 - FEW_CALLS - 2);
    record("early", time(sum, 901));
    if (output.get(ValueLayout.JAVA_FLOAT, bytes - Float.BYTES) != comm.size()) {
      throw new IllegalStateException("the sum is wrong");
    }
    timeFirstCalls("other_size", larger);
    timeFirstCalls("other_type", otherType);
    timeFirstCalls("other_collective", gather);
    repeatUntil(sum, start, 1);
    record("second", repeatUntil(sum, System.nanoTime(), WINDOW_SECONDS));
    repeatUntil(sum, start, WARM_SECONDS);
    record("warm", repeatUntil(sum, System.nanoTime(), WINDOW_SECONDS));
    IO.print(report);
  }

  private Runnable allReduce(long length, DataType type, ReduceOp op) {
    Buffer send = Buffer.of(input.asSlice(0, length), type);
    Buffer recv = Buffer.of(output.asSlice(0, length), type);
    return () -> comm.allReduce(send, recv, op);
  }

  /** Leaves out the very first call, which also waits for the rank that starts last. */
  private void timeFirstCalls(String key, Runnable call) {
    call.run();
    record(key, time(call, FEW_CALLS));
  }

  /** Repeats a call until {@code seconds} after {@code start}, and returns its mean time. */
  private double repeatUntil(Runnable call, long start, double seconds) {
    float[] elapsed = new float[1];
    Buffer shared = Buffer.of(elapsed);
    double total = 0;
    int batches = 0;
    do {
      total += time(call, 1000);
      batches++;
      elapsed[0] = (System.nanoTime() - start) / 1e9f;
      comm.allReduce(shared, shared, ReduceOp.MAX);
    } while (elapsed[0] < seconds);
    return total / batches;
  }

  private static double time(Runnable call, int calls) {
    long start = System.nanoTime();
    for (int i = 0; i < calls; i++) {
      call.run();
    }
    return (System.nanoTime() - start) / 1e3 / calls;
  }

  /** Avoids string concatenation, whose linking would give the JIT other work. */
  private void record(String key, double micros) {
    report.append("@ ").append(key).append(' ').append((long) (micros * 1e3)).append("e-3\n");
  }
}
