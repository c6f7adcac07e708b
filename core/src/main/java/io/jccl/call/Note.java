package io.jccl.call;

import io.jccl.DataType;
import io.jccl.MismatchException;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import java.net.ProtocolException;

/** A call as it is remembered, and told to other ranks. */
public record Note(long signature, long count, boolean done) {
  public Kind kind() {
    return Signature.kind(signature);
  }

  public DataType type() {
    return Signature.type(signature);
  }

  public Op op() {
    return Signature.op(signature);
  }

  /** From 1: among the collectives, or among the transfers of one peer and direction. */
  public long number() {
    return Signature.number(signature);
  }

  /** The root of a collective, or the peer of a transfer. */
  public int peer() {
    return Signature.root(signature);
  }

  public boolean onGpu() {
    return Signature.onGpu(signature);
  }

  /** The error for this call of one rank, which has met a different one of a peer. */
  public MismatchException against(int rank, Note other, int peer) {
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
                  Signature.rule(
                      signature, other.signature, "The two ends need the same type and length.")));
    }
    if (signature == other.signature && kind() == Kind.ALL_TO_ALL_UNEVEN) {
      return new MismatchException(
          "ranks disagree: in %s, rank %d sends %d elements to rank %d, which expects %d"
              .formatted(this, peer, other.count, rank, count));
    }
    return Signature.mismatch(rank, signature, count, peer, other.signature, other.count);
  }

  public void writeTo(DataOutput out) throws IOException {
    out.writeLong(signature);
    out.writeLong(count);
    out.writeBoolean(done);
  }

  public static Note readFrom(DataInput in) throws IOException {
    Note note = new Note(in.readLong(), in.readLong(), in.readBoolean());
    if (Signature.isDamaged(note.signature)) {
      throw new ProtocolException("a damaged call");
    }
    return note;
  }

  @Override
  public String toString() {
    return kind().isTransfer()
        ? kind() + "(" + count + " x " + type() + ", rank " + peer() + ")"
        : "collective #" + number() + ", " + Signature.describe(signature, count);
  }
}
