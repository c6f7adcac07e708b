package io.jccl.control;

import io.jccl.net.Frame;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;

/**
 * What a rank shows to those who may be waiting for it.
 *
 * @param aborted whether it has aborted with no call under way, and so makes no more
 * @param exiting whether its process is exiting in good order, so that its end is no death
 * @param signature of the collective in which it last stalled, or 0
 */
record Status(Refusals refusals, boolean aborted, boolean exiting, long signature, long count)
    implements Frame.Body {
  static final Status PLAIN = new Status(Refusals.NONE, false, false, 0, 0);
  static final int MOST_BYTES = Refusals.MOST_BYTES + 24;

  Status with(Refusals refusals) {
    return new Status(refusals, aborted, exiting, signature, count);
  }

  Status abortedNow() {
    return new Status(refusals, true, exiting, signature, count);
  }

  Status exitingNow() {
    return new Status(refusals, aborted, true, signature, count);
  }

  Status stalledIn(long signature, long count) {
    return new Status(refusals, aborted, exiting, signature, count);
  }

  @Override
  public void writeTo(DataOutput out) throws IOException {
    refusals.writeTo(out);
    out.writeBoolean(aborted);
    out.writeBoolean(exiting);
    out.writeLong(signature);
    out.writeLong(count);
  }

  static Status readFrom(DataInput in) throws IOException {
    return new Status(
        Refusals.readFrom(in), in.readBoolean(), in.readBoolean(), in.readLong(), in.readLong());
  }
}
