package io.jccl.cuda;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.jccl.DataType;
import io.jccl.call.Call;
import io.jccl.call.Op;
import io.jccl.call.Signature;
import java.lang.foreign.MemorySegment;
import java.util.Objects;

/** One rank's call, in the kernels' terms. Reused, so that a warm rank allocates nothing. */
final class Request {
  /** The sizes of {@code Call} and {@code Buffers} in the kernels. */
  static final int CALL_BYTES = 48;

  static final int BUFFERS_BYTES = 24;

  /** The call's number plus one, in 64 bits: the same on all ranks, and rising. */
  long ticket;

  long signature;
  long count;
  long bytes;

  private DataType type = DataType.INT8;
  private Op op = Op.SUM;
  private long factor;
  private long divisor;
  private long send;
  private long recv;

  /** The ticket of the call with this signature, which is the next after {@code previous}. */
  static long ticketAfter(long previous, long signature) {
    return previous + 1 + ((Signature.number(signature) - previous) & 0xffffffffL);
  }

  /** The ticket of the call with this signature, which is {@code latest} or came before it. */
  static long ticketUpTo(long latest, long signature) {
    return latest - ((latest - 1 - Signature.number(signature)) & 0xffffffffL);
  }

  void set(Call call, long ticket, int ranks) {
    this.ticket = ticket;
    signature = call.signature;
    count = call.count;
    bytes = call.bytes();
    send = Objects.requireNonNull(call.send).start();
    recv = Objects.requireNonNull(call.recv).start();
    type = call.type;
    op = call.op;
    factor = wide(call.scalar);
    divisor = 0;
    if (ranks == 1 && op != Op.PRE_MUL_SUM) {
      type = DataType.UINT8; // a copy, which leaves even NaNs as they are
      op = Op.SUM;
    } else if (op == Op.AVG && !type.isFloatingPoint()) {
      op = Op.SUM;
      divisor = ranks;
    } else if (op == Op.AVG) {
      // Scaling by a power of two first is exact, and keeps the sum from overflowing.
      double power = Integer.highestOneBit(2 * ranks - 1);
      op = Op.PRE_MUL_SUM;
      factor = wide(1 / power);
      divisor = ranks == power ? 0 : wide(ranks / power);
    }
  }

  /** The bits of a number in the type in which elements are folded. */
  private long wide(double number) {
    if (!type.isFloatingPoint()) {
      return (long) number;
    }
    return type == DataType.FLOAT64
        ? Double.doubleToRawLongBits(number)
        : Integer.toUnsignedLong(Float.floatToRawIntBits((float) number));
  }

  void writeCall(MemorySegment to, long at) {
    to.set(JAVA_LONG, at, ticket);
    to.set(JAVA_LONG, at + 8, signature);
    to.set(JAVA_LONG, at + 16, count);
    to.set(JAVA_LONG, at + 24, bytes);
    to.set(JAVA_INT, at + 32, type.ordinal());
    to.set(JAVA_INT, at + 36, op.ordinal());
    to.set(JAVA_LONG, at + 40, divisor);
  }

  void writeBuffers(MemorySegment to, long at) {
    to.set(JAVA_LONG, at, send);
    to.set(JAVA_LONG, at + 8, recv);
    to.set(JAVA_LONG, at + 16, factor);
  }
}
