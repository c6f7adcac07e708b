package io.jccl.peers.state;

import io.jccl.call.CallKind;
import io.jccl.call.CallRecord;
import io.jccl.call.CallSignature;
import io.jccl.net.Frame;
import io.jccl.peers.state.TransferCounts.LatestTransfers;
import io.jccl.peers.state.TransferCounts.PeerTransfers;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A snapshot of a rank's progress, taken from its {@link SharedRankState}.
 *
 * @param closing whether the rank will make no more calls than are counted here
 * @param skipped the rank's {@link RefusedCalls#skipped}, read before the counts
 * @param collectives how many collectives the rank has started
 * @param last the rank's latest call
 * @param stall the long wait that the rank is in, if any
 * @param waitedMillis how long that wait had lasted when the rank last checked
 * @param chain the waits that block the rank, in any communicator
 */
public record ProgressReport(
    boolean failed,
    boolean closing,
    long skipped,
    long collectives,
    List<PeerTransfers> transfers,
    @Nullable CallRecord last,
    @Nullable StallInfo stall,
    long waitedMillis,
    WaitChain chain)
    implements Frame.Body {

  /** The report of a rank that is still in init. */
  public static final ProgressReport INITIAL =
      new ProgressReport(false, false, 0, 0, List.of(), null, null, 0, WaitChain.EMPTY);

  /** Returns whether this rank is known not to have started its part of another rank's call. */
  public boolean hasNotStarted(int caller, CallRecord call) {
    if (!call.kind().isTransfer()) {
      return CallSignature.precedes(collectives, call.number());
    }
    LatestTransfers latest = counterparts(caller, call);
    return latest != null && CallSignature.precedes(latest.number(), call.number());
  }

  /**
   * Returns whether this rank waits in a collective after the one that another rank is in. It has
   * then done its part, and the other rank only waits for the network.
   */
  public boolean waitsAfter(CallRecord call) {
    return stall != null
        && !call.kind().isTransfer()
        && !stall.call().kind().isTransfer()
        && CallSignature.precedes(call.number(), stall.call().number());
  }

  /**
   * Returns whether this rank made its end of a transfer in the other kind of memory: host memory
   * where the caller used a GPU's, or the reverse.
   */
  public boolean usedOtherMemoryFor(int caller, CallRecord transfer) {
    LatestTransfers latest = counterparts(caller, transfer);
    if (latest == null || hasNotStarted(caller, transfer)) {
      return false;
    }
    long number = latest.number() - (int) (latest.number() - transfer.number());
    return (transfer.onGpu() ? latest.onGpu() : latest.onHost()) < number;
  }

  /**
   * Returns this rank's counts for the other end of a transfer, or null if the rank has had more
   * peers than its table holds.
   */
  private @Nullable LatestTransfers counterparts(int caller, CallRecord transfer) {
    for (PeerTransfers row : transfers) {
      if (row.peer() == caller) {
        return transfer.kind() == CallKind.RECV ? row.sends() : row.receives();
      }
    }
    return transfers.size() < TransferCounts.MAX_PEERS ? LatestTransfers.NONE : null;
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
        Frame.readList(in, PeerTransfers::readFrom),
        in.readBoolean() ? CallRecord.readFrom(in) : null,
        in.readBoolean() ? StallInfo.readFrom(in) : null,
        in.readLong(),
        WaitChain.readFrom(in));
  }
}
