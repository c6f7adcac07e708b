package io.jccl.cli.trace;

import static java.nio.ByteOrder.LITTLE_ENDIAN;

import io.jccl.DataType;
import io.jccl.call.CallKind;
import io.jccl.call.CallSignature;
import io.jccl.call.ReduceOpKind;
import io.jccl.trace.Span.IssueMode;
import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.function.LongUnaryOperator;

/**
 * Writes the trace file of an imaginary rank, from true times in milliseconds. It hard-codes
 * version 1 of the format, so that a change to the product's constants fails the tests.
 */
final class SyntheticTrace {
  String communicator = "world";
  String host = "node";
  String clock = "boot";
  long wallClockNanos;
  IssueMode mode = IssueMode.BLOCKING;

  /** Converts true nanoseconds to a reading of this rank's clock. */
  LongUnaryOperator toLocalNanos = nanos -> nanos;

  private final ByteBuffer file = ByteBuffer.allocate(4096 + 65_536 * 64).order(LITTLE_ENDIAN);
  private final int rank;
  private final int size;
  private long totalCalls;
  private long collectives;

  SyntheticTrace(int rank, int size) {
    this.rank = rank;
    this.size = size;
  }

  SyntheticTrace allReduce(double start, double end) {
    return call(CallKind.ALL_REDUCE, ++collectives, start, end, totalCalls + 1);
  }

  SyntheticTrace broadcast(double start, double end) {
    return call(CallKind.BROADCAST, ++collectives, start, end, totalCalls + 1);
  }

  SyntheticTrace diesInAllReduce(double start) {
    return call(CallKind.ALL_REDUCE, ++collectives, start, 0, 0);
  }

  SyntheticTrace recv(double start, double end) {
    return call(CallKind.RECV, totalCalls + 1, start, end, totalCalls + 1);
  }

  private SyntheticTrace call(CallKind kind, long number, double start, double end, long outcome) {
    file.position((int) (4096 + totalCalls % 65_536 * 64)).putLong(++totalCalls);
    file.putLong(CallSignature.of(number, kind, DataType.FLOAT32, ReduceOpKind.SUM, 0, false));
    file.putLong(10).putLong(40).putLong(1 << 8 | mode.ordinal());
    file.putLong(clockReading(start)).putLong(clockReading(end)).putLong(outcome);
    return this;
  }

  private long clockReading(double millis) {
    return toLocalNanos.applyAsLong(Math.round(millis * 1e6));
  }

  Path save(Path folder) throws IOException {
    ByteArrayOutputStream header = new ByteArrayOutputStream();
    DataOutputStream out = new DataOutputStream(header);
    out.writeBytes("jccl trace 1\n");
    out.writeUTF(communicator);
    out.writeInt(rank);
    out.writeInt(size);
    out.writeUTF(host);
    out.writeLong(100 + rank);
    out.writeUTF(communicator + " process " + rank);
    out.writeUTF(clock);
    out.writeLong(clockReading(0));
    out.writeLong(wallClockNanos);
    file.put(0, header.toByteArray());
    return Files.write(folder.resolve(communicator + "-rank-" + rank + ".trace"), file.array());
  }
}
