package io.jccl.call;

import io.jccl.DataType;
import io.jccl.memory.AbstractBuffer;
import io.jccl.trace.Span;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * One call whose arguments have been checked. Calls are pooled, so that a warm rank allocates
 * nothing: only the engine writes these fields, and nobody keeps a call after it has ended.
 */
public final class Call {
  public CallKind kind = CallKind.BARRIER;
  public DataType type = DataType.INT8;
  public ReduceOpKind op = ReduceOpKind.SUM;

  /** This rank's factor for {@link ReduceOpKind#PRE_MUL_SUM}; otherwise 1. */
  public double scalar = 1;

  /** The root of a collective (0 if it has none), or the peer of a transfer. */
  public int peer;

  /** The elements in the shorter buffer, or in one rank's part of an all-to-all. */
  public long count;

  /** Null where this rank does not use it. */
  public @Nullable AbstractBuffer send;

  /** Null where this rank does not use it. */
  public @Nullable AbstractBuffer recv;

  /**
   * Of an uneven all-to-all: the buffer to send to each rank, then the one to receive from each.
   */
  public final List<AbstractBuffer> parts = new ArrayList<>();

  /** Whether {@link #send} and {@link #recv} overlap, in the one way that the kind allows. */
  public boolean inPlace;

  public boolean onGpu;

  /** Whether other code may enqueue work behind it, which must not run if it fails. */
  public boolean holdsStream;

  public Timeout timeout = Timeout.IDLE;

  /** The {@link CallSignature}, from the moment at which the call takes its place in the order. */
  public long signature;

  /** Where the rank's diary has it. */
  public int line;

  /** Open while the call is under way, if anyone traces it. */
  public final Span span = new Span();

  /** Starts to describe a new call. */
  public void reset(CallKind kind, DataType type, ReduceOpKind op, int peer) {
    // Storing a reference in an old object costs G1 a fence, and most calls repeat the last one.
    if (this.kind != kind || this.type != type || this.op != op) {
      this.kind = kind;
      this.type = type;
      this.op = op;
    }
    this.peer = peer;
    scalar = 1;
    count = 0;
    inPlace = false;
    onGpu = false;
    holdsStream = false;
  }

  @SuppressWarnings("ReferenceEquality") // it only saves the fence of storing a reference
  public void limitTo(Timeout timeout) {
    if (this.timeout != timeout) {
      this.timeout = timeout;
    }
  }

  /** Keeps the library's memory from being freed under this call. Throws if it already is. */
  public void retainBuffers() {
    int retained = 0;
    try {
      for (int all = bufferCount(); retained < all; retained++) {
        AbstractBuffer buffer = buffer(retained);
        if (buffer != null) {
          buffer.retain();
        }
      }
    } catch (IllegalStateException closedJustNow) {
      release(retained);
      throw closedJustNow;
    }
  }

  /** Undoes {@link #retainBuffers}, and leaves the buffers to the garbage collector. */
  public void releaseBuffers() {
    release(bufferCount());
  }

  private void release(int buffers) {
    for (int i = 0; i < buffers; i++) {
      AbstractBuffer buffer = buffer(i);
      if (buffer != null) {
        buffer.release();
      }
    }
    send = null;
    recv = null;
    if (kind == CallKind.ALL_TO_ALL_UNEVEN) {
      parts.clear();
    }
  }

  /** How many {@link #buffer}s there are. */
  public int bufferCount() {
    return kind == CallKind.ALL_TO_ALL_UNEVEN ? 2 + parts.size() : 2;
  }

  /** All buffers in one sequence: {@link #send}, {@link #recv}, then the {@link #parts}. */
  public @Nullable AbstractBuffer buffer(int index) {
    return index == 0 ? send : index == 1 ? recv : parts.get(index - 2);
  }

  public long bytes() {
    return count * type.byteSize();
  }

  /** The bytes of this rank's longer buffer, or list of buffers. */
  public long longerBytes() {
    return kind == CallKind.ALL_TO_ALL_UNEVEN
        ? Math.max(partsBytes(0), partsBytes(parts.size() / 2))
        : Math.max(send == null ? 0 : send.bytes(), recv == null ? 0 : recv.bytes());
  }

  private long partsBytes(int first) {
    long bytes = 0;
    for (int i = 0; i < parts.size() / 2; i++) {
      bytes += parts.get(first + i).bytes();
    }
    return bytes;
  }

  public CallRecord callRecord() {
    return new CallRecord(signature, count, false);
  }

  @Override
  public String toString() {
    return callRecord().toString();
  }
}
