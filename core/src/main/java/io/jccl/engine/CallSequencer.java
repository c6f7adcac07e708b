package io.jccl.engine;

import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.call.CallSignature;
import io.jccl.health.RefusalTracker;
import io.jccl.peers.Peers;
import io.jccl.peers.state.CallHistory;
import io.jccl.peers.state.TransferCounts;

/** Gives calls their place in the order, refused ones too, and shows it on the rank's board. */
final class CallSequencer {
  /**
   * What a refused transfer and a refusal of unknown calls add to the epoch; a collective adds 0.
   * Modulo 16, these cannot make up for each other until ranks differ in four refusals each.
   */
  private static final int TRANSFER_WEIGHT = 1;

  private static final int UNKNOWN_WEIGHT = 7;

  private final int rank;
  private final CallHistory history;
  private final TransferCounts counts;
  private final RefusalTracker refusalTracker;
  private long collectives;

  /** For each peer, how many sends and then how many receives have been made or refused. */
  private final long[] transfers;

  /** For each peer, its row in {@link #counts}; 0 before its first transfer. */
  private final long[] rows;

  /** A checksum of the sorts of call that were refused. */
  private long epoch;

  /** How many numbers were taken from the sends to every peer, and from the receives. */
  private long skippedSends;

  private long skippedReceives;

  CallSequencer(Peers peers, RefusalTracker refusalTracker) {
    this.refusalTracker = refusalTracker;
    rank = peers.rank();
    history = peers.sharedState().history();
    counts = peers.sharedState().transfers();
    transfers = new long[2 * peers.size()];
    rows = new long[peers.size()];
  }

  void sign(Call call) {
    long number = next(call.kind, call.peer);
    call.signature =
        CallSignature.withEpoch(
            CallSignature.of(number, call.kind, call.type, call.op, call.peer, call.onGpu),
            isWithItself(call) ? 0 : epoch);
    if (call.kind.isTransfer()) {
      if (rows[call.peer] == 0) {
        rows[call.peer] = counts.addRow(call.peer);
      }
      counts.note(rows[call.peer], call, number);
    }
    history.open(call, collectives);
  }

  /**
   * Uses up the number of a refused call, and tells the peers that may be waiting for it. The
   * exception may make the program skip any other call too, so every sequence loses a number.
   */
  void skip(RefusedCall call) {
    CallKind kind = call.kind();
    if (kind == null) {
      epoch += UNKNOWN_WEIGHT;
    } else if (kind.isTransfer()) {
      epoch += TRANSFER_WEIGHT;
      skipTransfer(kind, call.peer(), call.reason());
    }
    refusalTracker.refuseAll(++collectives, ++skippedSends, ++skippedReceives, call.reason());
  }

  private void skipTransfer(CallKind kind, int peer, Throwable reason) {
    if (peer < 0 || peer >= rows.length) {
      skippedSends += kind == CallKind.SEND ? 1 : 0;
      skippedReceives += kind == CallKind.RECV ? 1 : 0;
    } else if (peer != rank) {
      refusalTracker.refuse(kind, peer, next(kind, peer), reason);
    }
  }

  private long next(CallKind kind, int peer) {
    if (!kind.isTransfer()) {
      return ++collectives;
    }
    long made = ++transfers[2 * peer + (kind == CallKind.SEND ? 0 : 1)];
    return peer == rank ? made : made + (kind == CallKind.SEND ? skippedSends : skippedReceives);
  }

  /** Refusals do not count for such transfers, since the one rank concerned has seen them. */
  private boolean isWithItself(Call call) {
    return call.kind.isTransfer() && call.peer == rank;
  }

  /** The number of the last collective that was made or refused. */
  long collectives() {
    return collectives;
  }

  /** The whole number of a collective that has been made, from its lower 32 bits. */
  long widen(long number) {
    return collectives - Integer.toUnsignedLong((int) (collectives - number));
  }
}
