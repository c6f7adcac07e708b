package io.jccl.call;

import io.jccl.DataType;
import io.jccl.memory.View;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * One call whose arguments have been checked. Calls are pooled, so that a warm rank allocates
 * nothing: only the engine writes these fields, and nobody keeps a call after it has ended.
 */
public final class Call {
  public Kind kind = Kind.BARRIER;
  public DataType type = DataType.INT8;
  public Op op = Op.SUM;

  /** This rank's factor for {@link Op#PRE_MUL_SUM}; otherwise 1. */
  public double scalar = 1;

  /** The root of a collective (0 if it has none), or the peer of a transfer. */
  public int peer;

  /** The elements in the shorter buffer, or in one rank's part of an all-to-all. */
  public long count;

  /** Null where this rank does not use it. */
  public @Nullable View send;

  /** Null where this rank does not use it. */
  public @Nullable View recv;

  /**
   * Of an uneven all-to-all: the buffer to send to each rank, then the one to receive from each.
   */
  public final List<View> parts = new ArrayList<>();

  /** Whether {@link #send} and {@link #recv} overlap, in the one way that the kind allows. */
  public boolean inPlace;

  public boolean onGpu;

  /** A collective's {@link Signature}, from the moment at which it takes its place in the order. */
  public long signature;

  /** How many {@link #buffer}s there are. */
  public int bufferCount() {
    return 2 + parts.size();
  }

  /** All buffers in one sequence: {@link #send}, {@link #recv}, then the {@link #parts}. */
  public @Nullable View buffer(int index) {
    return index == 0 ? send : index == 1 ? recv : parts.get(index - 2);
  }

  public long bytes() {
    return count * type.byteSize();
  }

  @Override
  public String toString() {
    if (kind.isTransfer()) {
      return kind + "(" + count + " x " + type + ", rank " + peer + ")";
    }
    return "collective #"
        + Signature.number(signature)
        + ", "
        + Signature.describe(signature, count);
  }
}
