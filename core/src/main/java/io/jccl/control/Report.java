package io.jccl.control;

import io.jccl.call.Note;
import io.jccl.net.Frame;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/**
 * What a rank's {@link Board} says of where it is.
 *
 * @param collectives how many it has made
 * @param last its last call
 * @param stall the long wait that it is in
 * @param waitedMillis how long that had lasted when the rank last looked up from it
 */
record Report(
    boolean failed, long collectives, @Nullable Note last, @Nullable Wait stall, long waitedMillis)
    implements Frame.Body {
  /** Of a rank that is still in its init. */
  static final Report BLANK = new Report(false, 0, null, null, 0);

  @Override
  public void writeTo(DataOutput out) throws IOException {
    out.writeBoolean(failed);
    out.writeLong(collectives);
    Frame.writeOptional(out, last == null ? null : last::writeTo);
    Frame.writeOptional(out, stall);
    out.writeLong(waitedMillis);
  }

  static Report readFrom(DataInput in) throws IOException {
    return new Report(
        in.readBoolean(),
        in.readLong(),
        in.readBoolean() ? Note.readFrom(in) : null,
        in.readBoolean() ? Wait.readFrom(in) : null,
        in.readLong());
  }
}
