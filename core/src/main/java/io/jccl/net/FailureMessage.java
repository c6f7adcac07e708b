package io.jccl.net;

import io.jccl.JcclException;
import io.jccl.JcclTimeoutException;
import io.jccl.MismatchException;
import io.jccl.RankFailedException;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import java.net.ProtocolException;
import java.util.List;

/** A rank's failure, in the form in which it is sent to its peers and reported by them. */
public record FailureMessage(FailureKind kind, List<Integer> culprits, String text)
    implements Frame.Body {
  /** The maximum size of the encoded message. */
  public static final int MAX_BYTES = 6400;

  private static final int MAX_CULPRITS = 100;

  /** The kind of exception that the peers throw. */
  public enum FailureKind {
    MISMATCH,
    TIMEOUT,
    RANK_FAILED
  }

  public FailureMessage {
    culprits = List.copyOf(culprits.subList(0, Math.min(culprits.size(), MAX_CULPRITS)));
  }

  /**
   * Returns the message that {@code rank} sends for a failure. A failure that the rank only
   * forwards keeps its culprits and text.
   */
  public static FailureMessage of(Throwable cause, int rank) {
    String text = Frame.truncate(String.valueOf(cause.getMessage()));
    return switch (cause) {
      case MismatchException _ -> new FailureMessage(FailureKind.MISMATCH, List.of(), text);
      case JcclTimeoutException timeout ->
          new FailureMessage(FailureKind.TIMEOUT, timeout.ranks(), text);
      case RankFailedException other ->
          new FailureMessage(FailureKind.RANK_FAILED, other.ranks(), text);
      default ->
          new FailureMessage(
              FailureKind.RANK_FAILED, List.of(rank), "rank " + rank + " failed: " + text);
    };
  }

  public JcclException exception() {
    return switch (kind) {
      case MISMATCH -> new MismatchException(text);
      case TIMEOUT -> new JcclTimeoutException(culprits, text);
      case RANK_FAILED -> new RankFailedException(culprits, text);
    };
  }

  @Override
  public void writeTo(DataOutput out) throws IOException {
    out.writeByte(kind.ordinal());
    Frame.writeRanks(out, culprits);
    out.writeUTF(text);
  }

  public static FailureMessage readFrom(DataInput in) throws IOException {
    int kind = in.readUnsignedByte();
    if (kind >= FailureKind.values().length) {
      throw new ProtocolException("a failure message has the unknown kind " + kind);
    }
    return new FailureMessage(
        FailureKind.values()[kind], Frame.readRanks(in), Frame.truncate(in.readUTF()));
  }
}
