package io.jccl.bench;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.ReduceOp;
import java.util.Arrays;
import java.util.Locale;

/** Combines measurements, and prints them as the peers' programs do: a key and a number a line. */
final class Report {
  static final int BATCHES = 7;

  private Report() {}

  static void line(Object key, double value) {
    IO.println(String.format(Locale.ROOT, "%s %.4f", key, value));
  }

  /** Ends the answer to a request. */
  static void end() {
    IO.println("end");
  }

  static double median(double[] values) {
    return Arrays.stream(values).sorted().toArray()[values.length / 2];
  }

  /** The greatest of all ranks' values. */
  static double worst(Communicator comm, double value) {
    double[] values = {value};
    Buffer buffer = Buffer.of(values);
    comm.allReduce(buffer, buffer, ReduceOp.MAX);
    return values[0];
  }
}
