package io.jccl.host;

import static java.util.Objects.requireNonNull;

import io.jccl.MismatchException;
import io.jccl.call.Call;
import io.jccl.call.Kind;
import io.jccl.call.Op;
import io.jccl.call.Signature;
import io.jccl.control.Health;
import io.jccl.control.Neighbours;
import io.jccl.memory.HostBuffer;
import io.jccl.os.Words;
import io.jccl.transport.Link;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/** The receiving end of a {@link Transfer}. */
final class Receiver extends Transfer {
  /** How much of a lent buffer one poll copies, so that other operations get their turn. */
  private static final long LOAN_PIECE_BYTES = 8 << 20;

  private Kind kind = Kind.RECV;
  private @Nullable HostBuffer data;

  Receiver(Neighbours neighbours, Health health, Link link, int peer) {
    super(neighbours, health, link, peer);
  }

  @Override
  public void start(Call call) {
    start(call, (HostBuffer) requireNonNull(call.recv));
  }

  @Override
  void start(Call call, HostBuffer buffer) {
    rewind();
    kind = call.kind;
    data = buffer;
  }

  @Override
  public Progress poll() {
    HostBuffer buffer = requireNonNull(data);
    long slot = link.peek();
    if (slot == Link.NOT_YET) {
      return Progress.IDLE;
    }
    if (!headerPassed) {
      long count = Words.get(slot + COUNT);
      verify(buffer, Words.get(slot + SIGNATURE), count < 0 ? ~count : count);
      if (count < 0) {
        return readLoan(buffer, slot);
      }
    }
    int piece = pieceBytes(buffer);
    Bytes.copy(Words.EVERYTHING, slot + headerBytes(), buffer.memory(), doneBytes, piece);
    link.release();
    headerPassed = true;
    doneBytes += piece;
    return doneBytes == buffer.bytes() ? finish() : Progress.MOVED;
  }

  private Progress readLoan(HostBuffer buffer, long slot) {
    MemorySegment loan = neighbours.borrow(peer, Words.get(slot + TICKET));
    if (loan == null) {
      return Progress.IDLE;
    }
    long piece = Math.min(buffer.bytes() - doneBytes, LOAN_PIECE_BYTES);
    Bytes.copy(loan, Words.get(slot + OFFSET) + doneBytes, buffer.memory(), doneBytes, piece);
    doneBytes += piece;
    if (doneBytes < buffer.bytes()) {
      return Progress.MOVED;
    }
    health.checkLenders();
    link.release();
    return finish();
  }

  private void verify(HostBuffer buffer, long signature, long count) {
    long expected = Signature.of(number, Kind.SEND, buffer.type(), Op.SUM, 0, false);
    if (signature != expected || count != buffer.count()) {
      String where = kind == Kind.RECV ? "transfer #" + number : "its part of an allToAll";
      throw new MismatchException(
          "ranks disagree: in %s, rank %d made %s, but rank %d made recv(%s). The two ends need the same type and length."
              .formatted(
                  where, peer, Signature.describe(signature, count), neighbours.rank(), buffer));
    }
  }

  private Progress finish() {
    data = null;
    return Progress.DONE;
  }
}
