package io.jccl.peers.state;

import io.jccl.call.CallKind;
import io.jccl.call.CallRecord;
import io.jccl.call.CallSignature;
import io.jccl.net.Frame;
import io.jccl.peers.state.TransferCounts.Latest;
import io.jccl.peers.state.TransferCounts.Row;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * What a rank's {@link SharedRankState} says of where it is.
 *
 * @param closing whether it makes no more calls than are counted here
 * @param skipped its {@link RefusedCalls#skipped}, which was read before the counts
 * @param collectives how many it has made
 * @param last its last call
 * @param stall the long wait that it is in
 * @param waitedMillis how long that had lasted when the rank last looked up from it
 * @param chain the waits that hold it up, in any communicator
 */
public record ProgressReport(
    boolean failed,
    boolean closing,
    long skipped,
    long collectives,
    List<Row> transfers,
    @Nullable CallRecord last,
    @Nullable StallInfo stall,
    long waitedMillis,
    WaitChain chain)
    implements Frame.Body {

  /** Of a rank that is still in its init. */
  public static final ProgressReport BLANK =
      new ProgressReport(false, false, 0, 0, List.of(), null, null, 0, WaitChain.EMPTY);

  /** Whether this rank is known not to have made its part of another rank's call. */
  public boolean owes(int caller, CallRecord call) {
    if (!call.kind().isTransfer()) {
      return CallSignature.precedes(collectives, call.number());
    }
    Latest latest = counterparts(caller, call);
    return latest != null && CallSignature.precedes(latest.made(), call.number());
  }

  /** Whether it has made the other end of a transfer on the host for a GPU, or the reverse. */
  public boolean usedOtherMemoryFor(int caller, CallRecord transfer) {
    Latest latest = counterparts(caller, transfer);
    if (latest == null || owes(caller, transfer)) {
      return false;
    }
    long number = latest.made() - (int) (latest.made() - transfer.number());
    return (transfer.onGpu() ? latest.onGpu() : latest.onHost()) < number;
  }

  /** Null if the rank has had more peers than it can count for. */
  private @Nullable Latest counterparts(int caller, CallRecord transfer) {
    for (Row row : transfers) {
      if (row.peer() == caller) {
        return transfer.kind() == CallKind.RECV ? row.sends() : row.receives();
      }
    }
    return transfers.size() < TransferCounts.MOST_PEERS ? Latest.NONE : null;
  }

  @Override
  public void writeTo(DataOutput out) throws IOException {
    out.writeBoolean(failed);
    out.writeBoolean(closing);
    out.writeLong(skipped);
    out.writeLong(collectives);
    Frame.writeList(out, transfers, row -> row);
    Frame.writeOptional(out, last == null ? null : last::writeTo);
    Frame.writeOptional(out, stall);
    out.writeLong(waitedMillis);
    chain.writeTo(out);
  }

  public static ProgressReport readFrom(DataInput in) throws IOException {
    return new ProgressReport(
        in.readBoolean(),
        in.readBoolean(),
        in.readLong(),
        in.readLong(),
        Frame.readList(in, Row::readFrom),
        in.readBoolean() ? CallRecord.readFrom(in) : null,
        in.readBoolean() ? StallInfo.readFrom(in) : null,
        in.readLong(),
        WaitChain.readFrom(in));
  }
}
