package io.jccl.host;

import static io.jccl.control.Neighbours.NO_TICKET;
import static java.util.Objects.requireNonNull;

import io.jccl.call.Call;
import io.jccl.call.Kind;
import io.jccl.call.Op;
import io.jccl.call.Signature;
import io.jccl.control.Health;
import io.jccl.control.Neighbours;
import io.jccl.memory.HostBuffer;
import io.jccl.os.Words;
import io.jccl.transport.Link;
import org.jspecify.annotations.Nullable;

/** The sending end of a {@link Transfer}. */
final class Sender extends Transfer {
  /** Below this, a copy that lets the sender go on is better than a loan that makes it wait. */
  private static final long LEAST_LOAN_BYTES = 16 << 10;

  private final int hook;
  private @Nullable HostBuffer data;
  private boolean lent;

  Sender(Neighbours neighbours, Health health, Link link, int peer, int hook) {
    super(neighbours, health, link, peer);
    this.hook = hook;
  }

  @Override
  public void start(Call call) {
    start(call, (HostBuffer) requireNonNull(call.send));
  }

  @Override
  void start(Call call, HostBuffer buffer) {
    health.checkReceiver(peer); // a short send waits for nobody, so it would never find out
    rewind();
    data = buffer;
    lent = false;
  }

  @Override
  public Progress poll() {
    HostBuffer buffer = requireNonNull(data);
    if (lent) {
      return link.isDrained() ? finish() : Progress.IDLE;
    }
    long slot = link.claim();
    if (slot == Link.NOT_YET) {
      return Progress.IDLE;
    }
    if (!headerPassed) {
      long ticket = buffer.bytes() < LEAST_LOAN_BYTES ? NO_TICKET : neighbours.lend(buffer, hook);
      lent = ticket != NO_TICKET;
      Words.set(slot + SIGNATURE, Signature.of(number, Kind.SEND, buffer.type(), Op.SUM, 0, false));
      Words.set(slot + COUNT, lent ? ~buffer.count() : buffer.count());
      if (lent) {
        Words.set(slot + TICKET, ticket);
        Words.set(slot + OFFSET, neighbours.offsetOf(buffer));
        link.publish(LOAN_BYTES);
        return Progress.MOVED;
      }
    }
    int piece = pieceBytes(buffer);
    Bytes.copy(buffer.memory(), doneBytes, Words.EVERYTHING, slot + headerBytes(), piece);
    link.publish(headerBytes() + piece);
    headerPassed = true;
    doneBytes += piece;
    return doneBytes == buffer.bytes() ? finish() : Progress.MOVED;
  }

  private Progress finish() {
    neighbours.reclaim(hook);
    data = null;
    return Progress.DONE;
  }
}
