package io.jccl.peers.state;

import io.jccl.call.CallRecord;
import io.jccl.net.Frame;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import java.util.List;

/**
 * The description that a rank publishes of a long wait. Each list is truncated to {@link
 * #MAX_ITEMS} items.
 *
 * @param id distinguishes this wait from the rank's other waits
 * @param call one of the calls that make no progress
 * @param awaited the peers that have to act next
 * @param isUserWaiting whether a user thread is waiting too; if not, the program is busy elsewhere
 * @param blocking the unfinished calls in which the program is blocked, so that it makes no others
 */
public record StallInfo(
    long id,
    CallRecord call,
    List<Integer> awaited,
    boolean isUserWaiting,
    List<CallRecord> blocking)
    implements Frame.Body {

  static final int MAX_ITEMS = 128;
  static final int MAX_BYTES = 2560;

  public StallInfo {
    awaited = awaited.stream().limit(MAX_ITEMS).toList();
    blocking = blocking.stream().limit(MAX_ITEMS).toList();
  }

  @Override
  public void writeTo(DataOutput out) throws IOException {
    out.writeLong(id);
    call.writeTo(out);
    Frame.writeRanks(out, awaited);
    out.writeBoolean(isUserWaiting);
    Frame.writeList(out, blocking, callRecord -> callRecord::writeTo);
  }

  static StallInfo readFrom(DataInput in) throws IOException {
    return new StallInfo(
        in.readLong(),
        CallRecord.readFrom(in),
        Frame.readRanks(in),
        in.readBoolean(),
        Frame.readList(in, CallRecord::readFrom));
  }
}
