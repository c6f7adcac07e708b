package io.jccl.peers.state;

import io.jccl.call.CallKind;
import io.jccl.call.CallRecord;
import io.jccl.call.CallSignature;
import io.jccl.net.Frame;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/**
 * The calls that a rank has refused. Each has used up its sequence number, so a peer that made the
 * matching call would wait in vain.
 *
 * @param ranges the latest sequence numbers that were used up
 * @param sends how many sequence numbers were used up in the sends to every peer
 * @param receives how many sequence numbers were used up in the receives from every peer
 * @param reason why the last call was refused
 */
public record RefusedCalls(List<SequenceRange> ranges, long sends, long receives, String reason)
    implements Frame.Body {
  static final RefusedCalls NONE = new RefusedCalls(List.of(), 0, 0, "");
  static final int MAX_BYTES = 8000;
  private static final int MAX_RANGES = 64;
  private static final int COLLECTIVES = -1;

  /** Consecutive sequence numbers, of collectives or of the transfers of one peer and direction. */
  record SequenceRange(int sequence, long first, long last) implements Frame.Body {
    @Override
    public void writeTo(DataOutput out) throws IOException {
      out.writeInt(sequence);
      out.writeLong(first);
      out.writeLong(last);
    }

    static SequenceRange readFrom(DataInput in) throws IOException {
      return new SequenceRange(in.readInt(), in.readLong(), in.readLong());
    }
  }

  /** Returns a copy with one more refused call. {@code peer} is ignored for a collective. */
  public RefusedCalls plus(CallKind kind, int peer, long number, String reason) {
    int sequence = kind.isTransfer() ? sequence(peer, kind == CallKind.SEND) : COLLECTIVES;
    List<SequenceRange> all = new ArrayList<>(ranges);
    long first = number;
    for (SequenceRange range : ranges) {
      if (range.sequence == sequence && range.last + 1 == number) {
        first = range.first;
        all.remove(range);
      }
    }
    all.add(new SequenceRange(sequence, first, number));
    List<SequenceRange> latest = all.subList(Math.max(0, all.size() - MAX_RANGES), all.size());
    return new RefusedCalls(List.copyOf(latest), sends, receives, Frame.truncate(reason));
  }

  public RefusedCalls withTransfers(long sends, long receives) {
    return new RefusedCalls(ranges, sends, receives, reason);
  }

  /** Returns the sum of {@link #sends} and {@link #receives}, which rises whenever either does. */
  public long skipped() {
    return sends + receives;
  }

  /**
   * Returns whether these refusals have moved the other end of a transfer ahead of the sequence
   * numbers of its caller, whose refusals are {@code own}.
   */
  public boolean areAheadOf(RefusedCalls own, CallRecord transfer) {
    return transfer.kind() == CallKind.RECV ? sends > own.receives : receives > own.sends;
  }

  /** Returns whether the counterpart of another rank's call is among these refused calls. */
  public boolean includeCounterpartOf(CallRecord call, int caller) {
    int sequence =
        call.kind().isTransfer() ? sequence(caller, call.kind() == CallKind.RECV) : COLLECTIVES;
    return ranges.stream()
        .anyMatch(
            range ->
                range.sequence == sequence
                    && !CallSignature.precedes(call.number(), range.first)
                    && !CallSignature.precedes(range.last, call.number()));
  }

  private static int sequence(int peer, boolean sends) {
    return 2 * peer + (sends ? 0 : 1);
  }

  @Override
  public void writeTo(DataOutput out) throws IOException {
    Frame.writeList(out, ranges, range -> range);
    out.writeLong(sends);
    out.writeLong(receives);
    out.writeUTF(reason);
  }

  static RefusedCalls readFrom(DataInput in) throws IOException {
    return new RefusedCalls(
        Frame.readList(in, SequenceRange::readFrom), in.readLong(), in.readLong(), in.readUTF());
  }
}
