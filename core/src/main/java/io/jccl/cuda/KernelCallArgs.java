package io.jccl.cuda;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.jccl.DataType;
import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.call.CallSignature;
import io.jccl.call.ReduceOpKind;
import io.jccl.memory.AbstractBuffer;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * One rank's call in the form that kernels take. Instances are reused, so that a warm rank
 * allocates nothing.
 */
final class KernelCallArgs {
  /** The sizes of the structs {@code KernelCallArgs} and {@code Buffers} in the kernels. */
  static final int CALL_BYTES = 88;

  static final int BUFFERS_BYTES = 24;

  /**
   * The bits of {@code KernelCallArgs::flags}, which are all that a direct kernel knows about the
   * kind of call.
   */
  enum CallFlag {
    TO_ROOT,
    FROM_ROOT,
    SCATTERS,
    GATHERS,
    FACTOR_IN_MEMORY,
    HOLDS_STREAM;

    int bitIf(boolean isSet) {
      return isSet ? 1 << ordinal() : 0;
    }
  }

  /** The call's number plus one, in 64 bits. It is the same on all ranks, and never wraps. */
  long sequence;

  long signature;
  long count;
  long bytes;
  long timeoutNanos;

  /** The size of one rank's input. */
  long inputBytes;

  /** The size of the data that all ranks' kernels process together. */
  long workBytes;

  private int type;
  private int op;
  private int root;
  private int flags;
  private long factor;
  private long divisor;
  private long send;
  private long recv;

  /**
   * Returns the sequence number of the call with this signature, which comes after {@code
   * previous}. A signature has only the low 32 bits of a call's number.
   */
  static long sequenceAfter(long previous, long signature) {
    return previous + 1 + ((CallSignature.number(signature) - previous) & 0xffffffffL);
  }

  /**
   * Returns the sequence number of the call with this signature, which is {@code latest} or an
   * earlier one.
   */
  static long sequenceUpTo(long latest, long signature) {
    return latest - ((latest - 1 - CallSignature.number(signature)) & 0xffffffffL);
  }

  void set(Call call, long sequence, int ranks) {
    CallKind kind = call.kind;
    this.sequence = sequence;
    signature = call.signature;
    setBuffers(call.send, call.recv, call.count, call.bytes());
    inputBytes = kind.scatters() ? bytes * ranks : bytes;
    workBytes = kind.gathers() ? inputBytes * ranks : inputBytes;
    root = call.peer;
    flags =
        CallFlag.TO_ROOT.bitIf(kind.hasRoot() && !kind.usesRecvBuffer(false))
            | CallFlag.FROM_ROOT.bitIf(kind.hasRoot() && !kind.usesSendBuffer(false))
            | CallFlag.SCATTERS.bitIf(kind.scatters())
            | CallFlag.GATHERS.bitIf(kind.gathers())
            | CallFlag.FACTOR_IN_MEMORY.bitIf(NcclInterop.isInMemory(call.scalar))
            | CallFlag.HOLDS_STREAM.bitIf(call.holdsStream);
    timeoutNanos = call.timeout.toNanos();
    setArithmetic(call, ranks);
  }

  void setBuffers(
      @Nullable AbstractBuffer send, @Nullable AbstractBuffer recv, long count, long bytes) {
    this.send = send == null ? 0 : send.start();
    this.recv = recv == null ? 0 : recv.start();
    this.count = count;
    this.bytes = bytes;
  }

  private void setArithmetic(Call call, int ranks) {
    type = call.type.ordinal();
    op = call.op.ordinal();
    factor =
        NcclInterop.isInMemory(call.scalar)
            ? NcclInterop.addressIn(call.scalar)
            : wideBits(call.type, call.scalar);
    divisor = 0;
    if (!call.kind.reduces() || (ranks == 1 && call.op != ReduceOpKind.PRE_MUL_SUM)) {
      type = DataType.UINT8.ordinal(); // A byte copy leaves even NaNs unchanged.
      op = ReduceOpKind.SUM.ordinal();
    } else if (call.op == ReduceOpKind.AVG && !call.type.isFloatingPoint()) {
      op = ReduceOpKind.SUM.ordinal();
      divisor = ranks;
    } else if (call.op == ReduceOpKind.AVG) {
      // Scaling by a power of two first is exact, and keeps the sum from overflowing.
      double power = Integer.highestOneBit(2 * ranks - 1);
      op = ReduceOpKind.PRE_MUL_SUM.ordinal();
      factor = wideBits(call.type, 1 / power);
      divisor = ranks == power ? 0 : wideBits(call.type, ranks / power);
    }
  }

  /** Returns the bits of a number in the wide type in which elements are reduced. */
  private static long wideBits(DataType type, double number) {
    if (!type.isFloatingPoint()) {
      return (long) number;
    }
    return type == DataType.FLOAT64
        ? Double.doubleToRawLongBits(number)
        : Integer.toUnsignedLong(Float.floatToRawIntBits((float) number));
  }

  void writeCall(MemorySegment to, long at) {
    to.set(JAVA_LONG, at, sequence);
    to.set(JAVA_LONG, at + 8, signature);
    to.set(JAVA_LONG, at + 16, count);
    to.set(JAVA_LONG, at + 24, bytes);
    to.set(JAVA_INT, at + 32, type);
    to.set(JAVA_INT, at + 36, op);
    to.set(JAVA_LONG, at + 40, divisor);
    to.set(JAVA_INT, at + 48, root);
    to.set(JAVA_INT, at + 52, flags);
    to.set(JAVA_LONG, at + 56, timeoutNanos);
    writeBuffers(to, at + CALL_BYTES - BUFFERS_BYTES);
  }

  void writeBuffers(MemorySegment to, long at) {
    to.set(JAVA_LONG, at, send);
    to.set(JAVA_LONG, at + 8, recv);
    to.set(JAVA_LONG, at + 16, factor);
  }
}
