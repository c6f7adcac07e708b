package io.jccl.rdma;

import static java.util.Objects.requireNonNull;

import io.jccl.memory.HostBuffer;
import io.jccl.memory.Region;
import io.jccl.os.CompletionQueue;
import io.jccl.os.QueuePair;
import io.jccl.os.RawMemory;
import io.jccl.os.RdmaDevice.Registration;
import java.lang.foreign.MemorySegment;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * A stream of bytes each way over a {@link Cable}, with the methods of a link and their rules.
 *
 * <p>Memory that the library allocated is registered and read by the adapter where it lies. Other
 * memory is copied through the ring. For a long message from registered memory the sender asks, and
 * a receiver whose buffer is registered too grants it that buffer, a window at a time.
 */
public final class Conduit {
  /** Up to here a message rides in its work request, with its header. */
  private static final int MOST_INLINE_BYTES = QueuePair.INLINE_BYTES - 16;

  private final Cable cable;
  private final Lifeline lifeline;
  private final Consumer<String> warn;
  private final String name;
  private final Inbound inbound;
  private final Outbound outbound;

  /** By queue pair, the writes that have arrived since room was last made for more. */
  private final int[] unreplaced;

  private boolean isShort;

  Conduit(Cable cable, Lifeline lifeline, Consumer<String> warn, String name) {
    this.cable = cable;
    this.lifeline = lifeline;
    this.warn = warn;
    this.name = name;
    inbound = new Inbound(cable);
    outbound = new Outbound(cable, inbound);
    unreplaced = new int[cable.width()];
  }

  public void beginWriting(long bytes) {
    isShort = bytes <= MOST_INLINE_BYTES;
    outbound.begin(bytes);
  }

  public void beginReading(long bytes) {
    inbound.begin(bytes);
  }

  /** {@code inPlace} allows the adapter to use the buffer itself. */
  public int write(HostBuffer from, long at, int bytes, boolean inPlace) {
    Registration keys = keysOf(from, inPlace && !isShort);
    int taken = keys == null ? outbound.copy(from.memory(), at, bytes) : 0;
    if (taken > 0) {
      return taken;
    }
    poll();
    return orStall(
        keys == null
            ? outbound.copy(from.memory(), at, bytes)
            : outbound.lend(from.start() + at, bytes, keys));
  }

  /** It waits for the peer's adapter, so that an error is that of the call which caused it. */
  public boolean flush() {
    outbound.flush();
    if (!outbound.isDelivered()) {
      poll();
    }
    return orStall(outbound.isDelivered() ? 1 : 0) > 0;
  }

  public int read(HostBuffer into, long at, int bytes, boolean inPlace) {
    int available = arrivedFor(into, inPlace);
    if (inbound.isDirect()) {
      return orStall(readInPlace(into, at, bytes));
    }
    int piece = Math.min(bytes, available);
    if (piece == 0) {
      return orStall(0);
    }
    if (into.isOutOfReach()) {
      Registration keys = requireNonNull(keysOf(into, true));
      cable.adapter.loopback.store(inbound.address(), cable.keys, into.start() + at, keys, piece);
    } else {
      MemorySegment.copy(RawMemory.EVERYTHING, inbound.address(), into.memory(), at, piece);
    }
    skip(piece);
    return piece;
  }

  private int readInPlace(HostBuffer into, long at, int bytes) {
    Registration keys = requireNonNull(keysOf(into, true));
    int filled = inbound.readInPlace(into.start() + at, bytes, keys);
    inbound.repay();
    if (filled > 0 && keys.isOnGpu()) {
      cable.adapter.loopback.settle(into.start() + at + filled - 1, keys);
    }
    return filled;
  }

  public int peek() {
    return orStall(arrivedFor(null, false));
  }

  public long peeked() {
    return inbound.address();
  }

  public void skip(int bytes) {
    inbound.skip(bytes);
    inbound.repay();
  }

  /** How many bytes are there, after telling a sender that has asked where they should go. */
  private int arrivedFor(@Nullable HostBuffer into, boolean inPlace) {
    int available = inbound.available();
    if (available == 0) {
      poll();
      available = inbound.available();
    }
    if (inbound.isAsked()) {
      inbound.answer(
          into != null
              && into.allocation() instanceof Region region
              && region.isOpenToAdapters()
              && keysOf(into, inPlace) != null);
    }
    inbound.repay();
    return available;
  }

  private @Nullable Registration keysOf(HostBuffer buffer, boolean inPlace) {
    return buffer.allocation() instanceof Region region && (inPlace || region.isOnGpu())
        ? cable.adapter.registry.find(region, warn)
        : null;
  }

  /** Has whatever happens from now on wake the link's thread. */
  public void prepareToSleep() {
    cable.queue.arm();
    poll();
    lifeline.feel();
    for (int pair = 0; pair < cable.width(); pair++) {
      lifeline.noteFault(cable.pair(pair).refusal());
    }
  }

  private void poll() {
    CompletionQueue queue = cable.queue;
    while (queue.next()) {
      String error = queue.error();
      int id = (int) queue.id();
      if (error != null) {
        lifeline.noteFault(error);
      } else if (id < 0) {
        arrive(~id, queue.immediate());
      } else if (id == Inbound.NOTE) {
        inbound.noteCompleted();
      } else {
        outbound.complete(id);
      }
    }
    if (queue.isBroken()) {
      lifeline.noteFault("its completion queue is broken");
    }
  }

  private void arrive(int pair, int word) {
    if (++unreplaced[pair] == QueuePair.EXPECTED) {
      unreplaced[pair] = 0;
      cable.pair(pair).expect();
    }
    outbound.credit(Chunk.credits(word));
    if (Chunk.bytes(word) > Chunk.MOST_BYTES) {
      lifeline.noteFault("a chunk of " + Chunk.bytes(word) + " bytes came");
    } else if (Chunk.kind(word) == Chunk.GRANT) {
      outbound.grantArrived();
    } else if (Chunk.kind(word) != Chunk.CREDIT) {
      inbound.arrive(pair, word);
    }
  }

  /** Trouble only counts once it holds a call up: what has arrived before it is good. */
  private int orStall(int moved) {
    if (moved == 0) {
      lifeline.report();
    }
    return moved;
  }

  /** As the log names it. */
  @Override
  public String toString() {
    return name;
  }
}
