package io.jccl.host;

import static java.util.Objects.requireNonNull;

import io.jccl.MismatchException;
import io.jccl.call.Call;
import io.jccl.call.Kind;
import io.jccl.call.Op;
import io.jccl.call.Operation;
import io.jccl.call.Signature;
import io.jccl.control.Health;
import io.jccl.memory.HostBuffer;
import org.jspecify.annotations.Nullable;

/**
 * One end of the transfers from one rank to another, on a lane of their own. Each opens with a
 * header: its signature, which numbers the transfers of the pair, and its count.
 */
abstract class Transfer implements Operation {
  final Health health;
  private final int rank;
  private final int peer;
  private final boolean sends;
  private Kind kind = Kind.RECV;
  private @Nullable HostBuffer data;
  private long number;

  long doneBytes;
  boolean headerPassed;

  Transfer(Site site, int peer, boolean sends) {
    health = site.health();
    rank = site.peers().rank();
    this.peer = peer;
    this.sends = sends;
  }

  @Override
  public final void start(Call call) {
    start(call, (HostBuffer) requireNonNull(sends ? call.send : call.recv));
  }

  /** Takes up the transfer of one buffer, as a part of {@code call}. */
  final void start(Call call, HostBuffer buffer) {
    if (sends) {
      health.checkReceiver(peer); // a short send waits for nobody, so it would never find out
    }
    kind = call.kind;
    data = buffer;
    number++;
    doneBytes = 0;
    headerPassed = false;
  }

  @Override
  public final Progress poll() {
    Progress progress = advance(requireNonNull(data));
    if (progress == Progress.DONE) {
      data = null;
    }
    return progress;
  }

  abstract Progress advance(HostBuffer buffer);

  final long signature(HostBuffer buffer) {
    return Signature.of(number, Kind.SEND, buffer.type(), Op.SUM, 0, false);
  }

  /** Throws unless a sender's header fits the buffer. */
  final void verify(HostBuffer buffer, long signature, long count) {
    if (signature != signature(buffer) || count != buffer.count()) {
      String where = kind == Kind.RECV ? "transfer #" + number : "its part of an allToAll";
      throw new MismatchException(
          "ranks disagree: in %s, rank %d made %s, but rank %d made recv(%s). The two ends need the same type and length."
              .formatted(where, peer, Signature.describe(signature, count), rank, buffer));
    }
  }

  @Override
  public final boolean awaits(int rank) {
    return rank == peer;
  }
}
