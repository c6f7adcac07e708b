package io.jccl.cuda.abi;

import static io.jccl.cuda.abi.Structs.ARITHMETIC;
import static io.jccl.cuda.abi.Structs.BUFFERS;
import static io.jccl.cuda.abi.Structs.OPERANDS;

import io.jccl.DataType;
import io.jccl.call.Call;
import io.jccl.call.ReduceOpKind;

/** A collective's own buffers, and how the kernels reduce them. Instances are reused. */
public final class CallOperands {
  private static final int TYPE = OPERANDS.offset("arithmetic") + ARITHMETIC.offset("type");
  private static final int OP = OPERANDS.offset("arithmetic") + ARITHMETIC.offset("op");
  private static final int DIVISOR = OPERANDS.offset("arithmetic") + ARITHMETIC.offset("divisor");
  private static final int OWN_BUFFERS = OPERANDS.offset("buffers");
  private static final int SEND = BUFFERS.offset("send");
  private static final int RECV = BUFFERS.offset("recv");
  private static final int FACTOR = BUFFERS.offset("factor");

  /** The buffers' addresses and lengths. All are 0 for a buffer that this rank does not use. */
  public long send;

  public long sendBytes;
  public long recv;
  public long recvBytes;

  private int type;
  private int op;
  private long factor;
  private long divisor;

  public void set(Call call, int ranks) {
    send = call.send == null ? 0 : call.send.start();
    sendBytes = call.send == null ? 0 : call.send.bytes();
    recv = call.recv == null ? 0 : call.recv.start();
    recvBytes = call.recv == null ? 0 : call.recv.bytes();
    type = call.type.ordinal();
    op = call.op.ordinal();
    factor =
        FactorAddress.isEncodedIn(call.scalar)
            ? FactorAddress.decode(call.scalar)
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
  public static long wideBits(DataType type, double number) {
    if (!type.isFloatingPoint()) {
      return (long) number;
    }
    return type == DataType.FLOAT64
        ? Double.doubleToRawLongBits(number)
        : Integer.toUnsignedLong(Float.floatToRawIntBits((float) number));
  }

  public void writeTo(StructWriter to, int at) {
    to.putInt(at + TYPE, type);
    to.putInt(at + OP, op);
    to.putLong(at + DIVISOR, divisor);
    writeBuffers(to, at + OWN_BUFFERS);
  }

  public void writeBuffers(StructWriter to, int at) {
    to.putLong(at + SEND, send);
    to.putLong(at + RECV, recv);
    to.putLong(at + FACTOR, factor);
  }
}
