package io.jccl.control;

import io.jccl.net.Frame;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;

/**
 * What a rank shows to those who may be waiting for it.
 *
 * @param refusal which of its refusals was its last call; 0 if that call was made
 * @param reason why it was refused
 * @param closing whether it will make no more calls
 * @param exiting whether its process is exiting in good order, so that its end is no death
 * @param signature of the collective in which it last stalled, or 0
 */
record Status(
    long refusal, String reason, boolean closing, boolean exiting, long signature, long count)
    implements Frame.Body {
  static final Status PLAIN = new Status(0, "", false, false, 0, 0);

  Status refused(long refusal, String reason) {
    return new Status(refusal, Frame.cut(reason), closing, exiting, signature, count);
  }

  Status closingNow() {
    return new Status(refusal, reason, true, exiting, signature, count);
  }

  Status stalledIn(long signature, long count) {
    return new Status(refusal, reason, closing, exiting, signature, count);
  }

  @Override
  public void writeTo(DataOutput out) throws IOException {
    out.writeLong(refusal);
    out.writeUTF(reason);
    out.writeBoolean(closing);
    out.writeBoolean(exiting);
    out.writeLong(signature);
    out.writeLong(count);
  }

  static Status readFrom(DataInput in) throws IOException {
    return new Status(
        in.readLong(),
        in.readUTF(),
        in.readBoolean(),
        in.readBoolean(),
        in.readLong(),
        in.readLong());
  }
}
