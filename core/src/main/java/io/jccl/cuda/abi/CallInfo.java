package io.jccl.cuda.abi;

import static io.jccl.cuda.abi.Structs.CALL_INFO;

import io.jccl.call.Call;
import io.jccl.call.CallSignature;

/**
 * What every kernel knows of its call. Instances are reused, so that a warm rank allocates nothing.
 */
public final class CallInfo {
  /** The sequence number of a call that a graph is capturing. */
  public static final long CAPTURED = 0;

  private static final int SEQUENCE = CALL_INFO.offset("sequence");
  private static final int SIGNATURE = CALL_INFO.offset("signature");
  private static final int COUNT = CALL_INFO.offset("count");
  private static final int BYTES = CALL_INFO.offset("bytes");
  private static final int TIMEOUT_NANOS = CALL_INFO.offset("timeoutNanos");
  private static final int STATUS = CALL_INFO.offset("status");
  private static final int QUEUE = CALL_INFO.offset("queue");
  private static final int FLAGS = CALL_INFO.offset("flags");

  /**
   * The call's number plus one, in 64 bits. It is the same on all ranks, and never wraps. With 0,
   * as in a graph, the kernel does not report its end to the host.
   */
  public long sequence;

  public long signature;
  public long count;
  public long bytes;
  public long timeoutNanos;

  /** The index of the call's queue. */
  public int queue;

  /** The {@link CallFlag}s. */
  public int flags;

  /** The address of the queue's {@link KernelStatus}. */
  private long status;

  /**
   * Returns the sequence number of the call with this signature, which comes after {@code
   * previous}. A signature has only the low 32 bits of a call's number.
   */
  public static long sequenceAfter(long previous, long signature) {
    return previous + 1 + ((CallSignature.number(signature) - previous) & 0xffffffffL);
  }

  /**
   * Returns the sequence number of the call with this signature, which is {@code latest} or an
   * earlier one.
   */
  public static long sequenceUpTo(long latest, long signature) {
    return latest - ((latest - 1 - CallSignature.number(signature)) & 0xffffffffL);
  }

  /** Describes a call. {@code status} is the address of its queue's {@link KernelStatus}. */
  public void set(Call call, long sequence, int queue, long status) {
    this.sequence = sequence;
    this.queue = queue;
    signature = call.signature;
    count = call.count;
    bytes = call.bytes();
    timeoutNanos = call.timeout.toNanos();
    this.status = status;
    flags =
        CallFlag.FACTOR_IN_MEMORY.bitIf(FactorAddress.isEncodedIn(call.scalar))
            | CallFlag.HOLDS_STREAM.bitIf(call.holdsStream);
  }

  public void writeTo(StructWriter to, int at) {
    to.putLong(at + SEQUENCE, sequence);
    to.putLong(at + SIGNATURE, signature);
    to.putLong(at + COUNT, count);
    to.putLong(at + BYTES, bytes);
    to.putLong(at + TIMEOUT_NANOS, timeoutNanos);
    to.putLong(at + STATUS, status);
    to.putInt(at + QUEUE, queue);
    to.putInt(at + FLAGS, flags);
  }
}
