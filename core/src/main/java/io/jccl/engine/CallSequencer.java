package io.jccl.engine;

import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.call.CallSignature;
import io.jccl.health.RefusalTracker;
import io.jccl.peers.Peers;
import io.jccl.peers.state.CallHistory;
import io.jccl.peers.state.TransferCounts;

/**
 * Assigns sequence numbers to calls, including refused ones, and publishes them in the rank's
 * shared state.
 */
final class CallSequencer {
  /**
   * The amounts that a refused transfer and a refusal of unknown calls add to the refusal checksum.
   * A refused collective adds 0. Modulo 16, the amounts cannot cancel out until two ranks differ by
   * four refusals each.
   */
  private static final int TRANSFER_WEIGHT = 1;

  private static final int UNKNOWN_WEIGHT = 7;

  private final int rank;
  private final CallHistory history;
  private final TransferCounts counts;
  private final RefusalTracker refusalTracker;
  private long collectives;

  /** The number of sends and then the number of receives, made or refused, for each peer. */
  private final long[] transfers;

  /** Each peer's row in {@link #counts}, or 0 before the first transfer with that peer. */
  private final long[] rows;

  /** A checksum of the kinds of call that were refused. */
  private long refusalChecksum;

  /**
   * How many sequence numbers refused calls have used up in the sends to every peer, and in the
   * receives from every peer.
   */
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

  void assignSignature(Call call) {
    long number = next(call.kind, call.peer);
    call.signature =
        CallSignature.withRefusalChecksum(
            CallSignature.of(number, call.kind, call.type, call.op, call.peer, call.onGpu),
            isSelfTransfer(call) ? 0 : refusalChecksum);
    if (call.kind.isTransfer()) {
      if (rows[call.peer] == 0) {
        rows[call.peer] = counts.addRow(call.peer);
      }
      counts.record(rows[call.peer], call, number);
    }
    history.recordStart(call, collectives);
  }

  /**
   * Uses up the sequence number of a refused call, and tells the peers that may be waiting for the
   * call. The exception may make the program skip any other call too, so every sequence loses a
   * number.
   */
  void skip(RefusedCall call) {
    CallKind kind = call.kind();
    if (kind == null) {
      refusalChecksum += UNKNOWN_WEIGHT;
    } else if (kind.isTransfer()) {
      refusalChecksum += TRANSFER_WEIGHT;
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

  /**
   * Returns whether the call is a transfer between this rank and itself. Refusals do not affect its
   * signature, because the only rank involved has seen them.
   */
  private boolean isSelfTransfer(Call call) {
    return call.kind.isTransfer() && call.peer == rank;
  }

  /** Returns the sequence number of the last collective that was made or refused. */
  long lastCollectiveNumber() {
    return collectives;
  }

  /**
   * Returns the full sequence number of a collective that has been made, given its lower 32 bits.
   */
  long widen(long number) {
    return collectives - Integer.toUnsignedLong((int) (collectives - number));
  }
}
