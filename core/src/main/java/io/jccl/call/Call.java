package io.jccl.call;

import io.jccl.DataType;
import io.jccl.memory.AbstractBuffer;
import io.jccl.trace.Span;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Holds the validated arguments of one call. Calls are pooled, so that a warmed-up rank allocates
 * nothing. Only the engine writes these fields, and nobody may keep a call after it has ended.
 */
public final class Call {
  public static final long NO_OFFER = 0;

  public CallKind kind = CallKind.BARRIER;
  public DataType type = DataType.INT8;
  public ReduceOpKind op = ReduceOpKind.SUM;

  /** This rank's factor for {@link ReduceOpKind#PRE_MUL_SUM}; otherwise 1. */
  public double scalar = 1;

  /** The root of a collective (0 if it has none), or the peer of a transfer. */
  public int peer;

  /** The number of elements in the shorter buffer, or in one rank's part of an all-to-all. */
  public long count;

  /** The input buffer, or null if this rank does not use one. */
  public @Nullable AbstractBuffer send;

  /** The output buffer, or null if this rank does not use one. */
  public @Nullable AbstractBuffer recv;

  /**
   * The buffers of an uneven all-to-all: first the send buffer for each rank, then the receive
   * buffer for each rank.
   */
  public final List<AbstractBuffer> parts = new ArrayList<>();

  /**
   * Whether {@link #send} and {@link #recv} overlap in the one way that this kind of call allows.
   */
  public boolean inPlace;

  public boolean onGpu;

  /**
   * Whether other code may enqueue work behind this call on its stream. That work must not run if
   * the call fails.
   */
  public boolean holdsStream;

  public Timeout timeout = Timeout.UNLIMITED;

  /** The {@link CallSignature}, which is set when the call gets its sequence number. */
  public long signature;

  /**
   * A hash of the calls after this one that this rank offers to fuse, or {@link #NO_OFFER}. The
   * offer travels with the signature, and is left at the call's end only if all ranks made it.
   */
  public long fusionOffer;

  /** The next call that the offer covers, or null. */
  public @Nullable Call nextFusible;

  /** Whether this call stands for several small ones, and must therefore not be compressed. */
  public boolean isFused;

  /** The index of the call's entry in the rank's call history. */
  public int historyIndex;

  /** The trace span, which is open while the call is in progress if tracing is on. */
  public final Span span = new Span();

  /** Resets this object to describe a new call. */
  public void reset(CallKind kind, DataType type, ReduceOpKind op, int peer) {
    // Storing a reference in an old-generation object costs a fence under G1, so the stores are
    // skipped in the common case that a call repeats the previous one.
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
    isFused = false;
    fusionOffer = NO_OFFER;
  }

  /** Withdraws the fusion offer unless a peer's is the same. */
  public void compareOffer(long peerOffer) {
    if (peerOffer != fusionOffer) {
      fusionOffer = NO_OFFER;
    }
  }

  @SuppressWarnings("ReferenceEquality") // the comparison only avoids a store's GC barrier
  public void setTimeout(Timeout timeout) {
    if (this.timeout != timeout) {
      this.timeout = timeout;
    }
  }

  /**
   * Retains the buffers, so that memory which the library allocated is not freed during the call.
   * Throws if a buffer has already been freed.
   */
  public void retainBuffers() {
    int retained = 0;
    try {
      for (int all = bufferCount(); retained < all; retained++) {
        AbstractBuffer buffer = buffer(retained);
        if (buffer != null) {
          buffer.retain();
        }
      }
    } catch (IllegalStateException closed) {
      release(retained);
      throw closed;
    }
  }

  /**
   * Undoes {@link #retainBuffers}, and drops the references so that the buffers can be
   * garbage-collected.
   */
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

  /** Returns the number of valid indices for {@link #buffer}. */
  public int bufferCount() {
    return kind == CallKind.ALL_TO_ALL_UNEVEN ? 2 + parts.size() : 2;
  }

  /** Returns a buffer by index, in the order {@link #send}, {@link #recv}, {@link #parts}. */
  public @Nullable AbstractBuffer buffer(int index) {
    return index == 0 ? send : index == 1 ? recv : parts.get(index - 2);
  }

  public long bytes() {
    return count * type.byteSize();
  }

  /** Returns the size in bytes of this rank's longer buffer, or longer list of buffers. */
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
