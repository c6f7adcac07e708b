package io.jccl.host.p2p;

import static java.util.Objects.requireNonNull;

import io.jccl.MismatchException;
import io.jccl.call.Call;
import io.jccl.call.CallRecord;
import io.jccl.call.CallSignature;
import io.jccl.call.Operation;
import io.jccl.health.FailureDetector;
import io.jccl.host.HostContext;
import io.jccl.memory.HostBuffer;
import org.jspecify.annotations.Nullable;

/**
 * The sending or receiving end of the transfers from one rank to another with one tag, which
 * separates sends from the parts of an uneven all-to-all. Each transfer starts with a header of two
 * words: its signature, which includes the pair's sequence number, and its count.
 */
abstract class Transfer implements Operation {
  final FailureDetector failureDetector;
  private final int rank;
  private final int peer;
  private final boolean sends;
  private @Nullable HostBuffer data;
  private long callSignature;

  /** The signature in the header, which is that of the send at both ends. */
  private long signature;

  long doneBytes;
  boolean headerDone;

  Transfer(HostContext context, int peer, boolean sends) {
    failureDetector = context.failureDetector();
    rank = context.peers().rank();
    this.peer = peer;
    this.sends = sends;
  }

  @Override
  public final void start(Call call) {
    start(call, (HostBuffer) requireNonNull(sends ? call.send : call.recv));
  }

  /** Starts the transfer of one buffer, as a part of {@code call}. */
  final void start(Call call, HostBuffer buffer) {
    if (sends) {
      failureDetector.checkReceiver(
          peer); // a short send never waits, so nothing else would check the peer
    }
    callSignature = call.signature;
    data = buffer;
    signature = CallSignature.asSendTo(call.signature, sends ? peer : rank);
    doneBytes = 0;
    headerDone = false;
  }

  @Override
  public final PollResult poll() {
    PollResult progress = advance(requireNonNull(data));
    if (progress == PollResult.DONE) {
      data = null;
    }
    return progress;
  }

  abstract PollResult advance(HostBuffer buffer);

  final long signature() {
    return signature;
  }

  /** Throws unless the sender's header matches this call and buffer. */
  final void verify(HostBuffer buffer, long sent, long count) {
    if (sent == signature && count == buffer.count()) {
      return;
    }
    CallRecord call = new CallRecord(callSignature, buffer.count(), false);
    if (call.kind().isTransfer()) {
      throw call.mismatchWith(rank, new CallRecord(sent, count, false), peer);
    }
    throw new MismatchException(
        "ranks disagree: in its part of an allToAll, rank %d made %s, but rank %d made recv(%s). The two ends need the same type and length."
            .formatted(peer, CallSignature.describe(sent, count), rank, buffer));
  }

  @Override
  public final boolean awaits(int rank) {
    return rank == peer;
  }
}
