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

/** A rank's failure in the words in which its peers report it. */
public record Failure(Sort sort, int culprit, String text) implements Frame.Body {
  /** Which exception peers throw. */
  public enum Sort {
    MISMATCH,
    TIMEOUT,
    RANK_FAILED
  }

  /** What {@code rank} tells the others. One that it only passes on keeps its culprit and words. */
  public static Failure of(Throwable cause, int rank) {
    String text = Frame.cut(String.valueOf(cause.getMessage()));
    return switch (cause) {
      case MismatchException _ -> new Failure(Sort.MISMATCH, rank, text);
      case JcclTimeoutException _ -> new Failure(Sort.TIMEOUT, rank, text);
      case RankFailedException other when !other.ranks().isEmpty() ->
          new Failure(Sort.RANK_FAILED, other.ranks().getFirst(), text);
      default -> new Failure(Sort.RANK_FAILED, rank, "rank " + rank + " failed: " + text);
    };
  }

  public JcclException exception() {
    return switch (sort) {
      case MISMATCH -> new MismatchException(text);
      case TIMEOUT -> new JcclTimeoutException(text);
      case RANK_FAILED -> new RankFailedException(List.of(culprit), text);
    };
  }

  @Override
  public void writeTo(DataOutput out) throws IOException {
    out.writeByte(sort.ordinal());
    out.writeInt(culprit);
    out.writeUTF(text);
  }

  public static Failure readFrom(DataInput in) throws IOException {
    int sort = in.readUnsignedByte();
    if (sort >= Sort.values().length) {
      throw new ProtocolException("a failure of sort " + sort);
    }
    return new Failure(Sort.values()[sort], in.readInt(), Frame.cut(in.readUTF()));
  }
}
