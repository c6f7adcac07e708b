package io.jccl.peers.state;

import io.jccl.net.Frame;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;

/**
 * The status that a rank publishes for the peers that may be waiting for it.
 *
 * @param aborted whether the rank has aborted with no call in progress, and so makes no more calls
 * @param exiting whether its process is exiting normally, so that the exit does not count as a
 *     death
 * @param signature the signature of the collective in which the rank last stalled, or 0
 */
public record RankStatus(
    RefusedCalls refusals, boolean aborted, boolean exiting, long signature, long count)
    implements Frame.Body {
  public static final RankStatus INITIAL = new RankStatus(RefusedCalls.NONE, false, false, 0, 0);
  static final int MAX_BYTES = RefusedCalls.MAX_BYTES + 24;

  public RankStatus with(RefusedCalls refusals) {
    return new RankStatus(refusals, aborted, exiting, signature, count);
  }

  public RankStatus withAborted() {
    return new RankStatus(refusals, true, exiting, signature, count);
  }

  public RankStatus withExiting() {
    return new RankStatus(refusals, aborted, true, signature, count);
  }

  public RankStatus stalledIn(long signature, long count) {
    return new RankStatus(refusals, aborted, exiting, signature, count);
  }

  @Override
  public void writeTo(DataOutput out) throws IOException {
    refusals.writeTo(out);
    out.writeBoolean(aborted);
    out.writeBoolean(exiting);
    out.writeLong(signature);
    out.writeLong(count);
  }

  public static RankStatus readFrom(DataInput in) throws IOException {
    return new RankStatus(
        RefusedCalls.readFrom(in),
        in.readBoolean(),
        in.readBoolean(),
        in.readLong(),
        in.readLong());
  }
}
