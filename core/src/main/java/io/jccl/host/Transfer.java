package io.jccl.host;

import io.jccl.call.Call;
import io.jccl.call.Operation;
import io.jccl.control.Health;
import io.jccl.control.Neighbours;
import io.jccl.memory.HostBuffer;
import io.jccl.transport.Link;

/**
 * One end of the transfers from one rank to another, on a link of their own.
 *
 * <p>The first slot of a transfer opens with a header: its signature, which numbers the transfers
 * of the pair, and its count. The data follows there and in further slots. Or the sender lends its
 * buffer: then the count is complemented, a ticket and an offset follow, and the receiver releases
 * the slot when it has read the buffer where it lies.
 */
abstract class Transfer implements Operation {
  static final int SIGNATURE = 0;
  static final int COUNT = 8;
  static final int HEADER_BYTES = 16;
  static final int TICKET = 16;
  static final int OFFSET = 24;
  static final int LOAN_BYTES = 32;

  final Neighbours neighbours;
  final Health health;
  final Link link;
  final int peer;

  /** How many transfers have been started. */
  long number;

  long doneBytes;
  boolean headerPassed;

  Transfer(Neighbours neighbours, Health health, Link link, int peer) {
    this.neighbours = neighbours;
    this.health = health;
    this.link = link;
    this.peer = peer;
  }

  /** Takes up the transfer of one buffer, as a part of {@code call}. */
  abstract void start(Call call, HostBuffer buffer);

  /** Resets the cursors for a new transfer. */
  final void rewind() {
    number++;
    doneBytes = 0;
    headerPassed = false;
  }

  /** How many bytes of the slot at hand are header. */
  final int headerBytes() {
    return headerPassed ? 0 : HEADER_BYTES;
  }

  /** How many bytes of the slot at hand are data. */
  final int pieceBytes(HostBuffer buffer) {
    return (int) Math.min(buffer.bytes() - doneBytes, link.slotBytes() - headerBytes());
  }

  @Override
  public final boolean awaits(int rank) {
    return rank == peer;
  }
}
