package io.jccl.host.p2p;

import io.jccl.call.Call;
import io.jccl.host.HostContext;
import io.jccl.memory.HostBuffer;
import io.jccl.transport.Link;

/** Either end of a transfer between machines. Each transfer is one message on a link. */
final class LinkTransfer extends Transfer {
  private static final int PIECE_BYTES = 1 << 20;

  private final Link link;
  private final boolean sends;

  LinkTransfer(HostContext context, int peer, Link link, boolean sends) {
    super(context, peer, sends);
    this.link = link;
    this.sends = sends;
  }

  @Override
  PollResult advance(HostBuffer buffer) {
    boolean moved = !headerDone && transferHeader(buffer);
    int piece = (int) Math.min(buffer.bytes() - doneBytes, PIECE_BYTES);
    if (headerDone && piece > 0) {
      int passed =
          sends ? link.write(buffer, doneBytes, piece) : link.read(buffer, doneBytes, piece);
      doneBytes += passed;
      moved |= passed > 0;
    }
    if (headerDone && doneBytes == buffer.bytes() && transferTrailer()) {
      return PollResult.DONE;
    }
    return moved ? PollResult.MOVED : PollResult.IDLE;
  }

  private boolean transferTrailer() {
    boolean passed = sends ? link.writeTrailer() : link.readTrailer();
    return link.flush() && passed;
  }

  private boolean transferHeader(HostBuffer buffer) {
    headerDone =
        sends
            ? link.writeHeader(
                signature(), buffer.count(), Call.NO_OFFER, buffer.start(), buffer.bytes())
            : link.readHeader(buffer.bytes());
    if (headerDone && !sends) {
      verify(buffer, link.signature(), link.count());
    }
    return headerDone;
  }
}
