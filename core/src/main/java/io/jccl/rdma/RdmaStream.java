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
 * A byte stream in each direction over a {@link QueuePairGroup}. Its methods follow the rules of
 * the {@code Link} methods of the same names.
 *
 * <p>Memory that the library allocated is registered, and the adapter reads it in place. Other
 * memory is copied through a ring buffer. For a long message from registered memory, the sender
 * requests a target. A receiver whose buffer is registered too then grants that buffer, a window at
 * a time.
 */
public final class RdmaStream {
  /** A message of up to this size is sent inline in its work request, with its header. */
  private static final int MOST_INLINE_BYTES = QueuePair.INLINE_BYTES - 16;

  private final QueuePairGroup queuePairs;
  private final LivenessSocket livenessSocket;
  private final Consumer<String> warn;
  private final String name;
  private final RdmaReceiver receiver;
  private final RdmaSender sender;

  /** For each queue pair, the receive requests that have been consumed and not yet reposted. */
  private final int[] unreplaced;

  private boolean isShort;

  RdmaStream(
      QueuePairGroup queuePairs,
      LivenessSocket livenessSocket,
      Consumer<String> warn,
      String name) {
    this.queuePairs = queuePairs;
    this.livenessSocket = livenessSocket;
    this.warn = warn;
    this.name = name;
    receiver = new RdmaReceiver(queuePairs);
    sender = new RdmaSender(queuePairs, receiver);
    unreplaced = new int[queuePairs.width()];
  }

  public void beginWriting(long bytes) {
    isShort = bytes <= MOST_INLINE_BYTES;
    sender.begin(bytes);
  }

  public void beginReading(long bytes) {
    receiver.begin(bytes);
  }

  /** Writes like {@code Link.write}. {@code zeroCopy} lets the adapter read the buffer in place. */
  public int write(HostBuffer from, long at, int bytes, boolean inPlace) {
    Registration keys = keysOf(from, inPlace && !isShort);
    int taken = keys == null ? sender.copy(from.memory(), at, bytes) : 0;
    if (taken > 0) {
      return taken;
    }
    poll();
    return orStall(
        keys == null
            ? sender.copy(from.memory(), at, bytes)
            : sender.lend(from.start() + at, bytes, keys));
  }

  /**
   * Posts buffered data, and returns whether the peer's adapter has acknowledged everything.
   * Waiting for that attributes an error to the call that caused it.
   */
  public boolean flush() {
    sender.flush();
    if (!sender.isDelivered()) {
      poll();
    }
    return orStall(sender.isDelivered() ? 1 : 0) > 0;
  }

  public int read(HostBuffer into, long at, int bytes, boolean inPlace) {
    int available = arrivedFor(into, inPlace);
    if (receiver.isDirect()) {
      return orStall(readInPlace(into, at, bytes));
    }
    int piece = Math.min(bytes, available);
    if (piece == 0) {
      return orStall(0);
    }
    if (into.isOutOfReach()) {
      Registration keys = requireNonNull(keysOf(into, true));
      queuePairs.adapter.loopback.store(
          receiver.address(), queuePairs.keys, into.start() + at, keys, piece);
    } else {
      MemorySegment.copy(RawMemory.EVERYTHING, receiver.address(), into.memory(), at, piece);
    }
    skip(piece);
    return piece;
  }

  private int readInPlace(HostBuffer into, long at, int bytes) {
    Registration keys = requireNonNull(keysOf(into, true));
    int filled = receiver.readInPlace(into.start() + at, bytes, keys);
    receiver.repay();
    if (filled > 0 && keys.isOnGpu()) {
      queuePairs.adapter.loopback.settle(into.start() + at + filled - 1, keys);
    }
    return filled;
  }

  public int peek() {
    return orStall(arrivedFor(null, false));
  }

  public long peeked() {
    return receiver.address();
  }

  public void skip(int bytes) {
    receiver.skip(bytes);
    receiver.repay();
  }

  /**
   * Returns how many bytes have arrived, after answering any request of the sender for a target.
   */
  private int arrivedFor(@Nullable HostBuffer into, boolean inPlace) {
    int available = receiver.available();
    if (available == 0) {
      poll();
      available = receiver.available();
    }
    if (receiver.isAsked()) {
      receiver.answer(
          into != null
              && into.allocation() instanceof Region region
              && region.isOpenToAdapters()
              && keysOf(into, inPlace) != null);
    }
    receiver.repay();
    return available;
  }

  private @Nullable Registration keysOf(HostBuffer buffer, boolean inPlace) {
    return buffer.allocation() instanceof Region region && (inPlace || region.isOnGpu())
        ? queuePairs.adapter.registrations.find(region, warn)
        : null;
  }

  /** Arms the completion queue, so that any later completion wakes the link's thread. */
  public void prepareToSleep() {
    queuePairs.queue.arm();
    poll();
    livenessSocket.feel();
    for (int pair = 0; pair < queuePairs.width(); pair++) {
      livenessSocket.noteFault(queuePairs.pair(pair).refusal());
    }
  }

  private void poll() {
    CompletionQueue queue = queuePairs.queue;
    while (queue.next()) {
      String error = queue.error();
      int id = (int) queue.id();
      if (error != null) {
        livenessSocket.noteFault(error);
      } else if (id < 0) {
        arrive(~id, queue.immediate());
      } else if (id == RdmaReceiver.NOTE) {
        receiver.noteCompleted();
      } else {
        sender.complete(id);
      }
    }
    if (queue.isBroken()) {
      livenessSocket.noteFault("its completion queue is broken");
    }
  }

  private void arrive(int pair, int word) {
    if (++unreplaced[pair] == QueuePair.EXPECTED) {
      unreplaced[pair] = 0;
      queuePairs.pair(pair).expect();
    }
    sender.credit(ImmediateData.credits(word));
    if (ImmediateData.bytes(word) > ImmediateData.MOST_BYTES) {
      livenessSocket.noteFault(
          "an oversized chunk of " + ImmediateData.bytes(word) + " bytes arrived");
    } else if (ImmediateData.kind(word) == ImmediateData.GRANT) {
      sender.grantArrived();
    } else if (ImmediateData.kind(word) != ImmediateData.CREDIT) {
      receiver.arrive(pair, word);
    }
  }

  /** Reports errors only if no data moved, since the data that arrived before an error is valid. */
  private int orStall(int moved) {
    if (moved == 0) {
      livenessSocket.report();
    }
    return moved;
  }

  /** Returns the stream's name in the log. */
  @Override
  public String toString() {
    return name;
  }
}
