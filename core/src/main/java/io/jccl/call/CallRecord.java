package io.jccl.call;

import io.jccl.DataType;
import io.jccl.MismatchException;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import java.net.ProtocolException;

/**
 * An immutable summary of a call, as the call history stores it and as it is reported to other
 * ranks.
 */
public record CallRecord(long signature, long count, boolean done) {
  public CallKind kind() {
    return CallSignature.kind(signature);
  }

  public DataType type() {
    return CallSignature.type(signature);
  }

  public ReduceOpKind op() {
    return CallSignature.op(signature);
  }

  /**
   * Returns the sequence number, from 1. Collectives form one sequence, and the transfers of each
   * peer and direction form another.
   */
  public long number() {
    return CallSignature.number(signature);
  }

  /** Returns the root of a collective, or the peer of a transfer. */
  public int peer() {
    return CallSignature.root(signature);
  }

  public boolean onGpu() {
    return CallSignature.onGpu(signature);
  }

  /**
   * Returns the exception for a mismatch between this call of {@code rank} and the {@code other}
   * call of {@code peer}.
   */
  public MismatchException mismatchWith(int rank, CallRecord other, int peer) {
    if (kind().isTransfer()) {
      return new MismatchException(
          "ranks disagree: transfer #%d of rank %d is %s, but transfer #%d of rank %d is %s. %s"
              .formatted(
                  other.number(),
                  peer,
                  other,
                  number(),
                  rank,
                  this,
                  CallSignature.explanation(
                      signature, other.signature, "The two ends need the same type and length.")));
    }
    if (signature == other.signature && kind() == CallKind.ALL_TO_ALL_UNEVEN) {
      return new MismatchException(
          "ranks disagree: in %s, rank %d sends %d elements to rank %d, which expects %d"
              .formatted(this, peer, other.count, rank, count));
    }
    return CallSignature.mismatch(rank, signature, count, peer, other.signature, other.count);
  }

  public void writeTo(DataOutput out) throws IOException {
    out.writeLong(signature);
    out.writeLong(count);
    out.writeBoolean(done);
  }

  public static CallRecord readFrom(DataInput in) throws IOException {
    CallRecord callRecord = new CallRecord(in.readLong(), in.readLong(), in.readBoolean());
    if (CallSignature.isCorrupt(callRecord.signature)) {
      throw new ProtocolException("a damaged call");
    }
    return callRecord;
  }

  @Override
  public String toString() {
    return kind().isTransfer()
        ? kind() + "(" + count + " x " + type() + ", rank " + peer() + ")"
        : "collective #" + number() + ", " + CallSignature.describe(signature, count);
  }
}
