package io.jccl.rdma;

import static java.util.Objects.requireNonNull;

import io.jccl.memory.FifoSlots;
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
  private static final int MAX_INLINE_BYTES = QueuePair.INLINE_BYTES - 16;

  private final QueuePairGroup queuePairs;
  private final LivenessSocket livenessSocket;
  private final Consumer<String> warn;
  private final String name;
  private final RdmaReceiver receiver;
  private final RdmaSender sender;

  /** For each queue pair, the receive requests that have been consumed and not yet reposted. */
  private final int[] consumedReceives;

  private boolean isInline;
  private @Nullable RdmaSlots slots;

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
    consumedReceives = new int[queuePairs.connectedCount()];
  }

  /** Returns what moves a FIFO's messages slot to slot. Call this before any other method. */
  public RdmaSlots openSlots(FifoSlots fifo, boolean sends) {
    Registration registration = registrationOf(fifo.memory, true);
    slots =
        sends
            ? new RdmaSlotSender(this, queuePairs, fifo, registration)
            : new RdmaSlotReceiver(this, queuePairs, fifo, registration);
    return slots;
  }

  public void beginWriting(long bytes) {
    isInline = bytes <= MAX_INLINE_BYTES;
    sender.begin(bytes);
  }

  public void beginReading(long bytes) {
    receiver.begin(bytes);
  }

  /** Writes like {@code Link.write}. {@code zeroCopy} lets the adapter read the buffer in place. */
  public int write(HostBuffer from, long offset, int bytes, boolean zeroCopy) {
    Registration registration = registrationOf(from, zeroCopy && !isInline);
    int taken = registration == null ? sender.copy(from.memory(), offset, bytes) : 0;
    if (taken > 0) {
      return taken;
    }
    poll();
    return reportIfStalled(
        registration == null
            ? sender.copy(from.memory(), offset, bytes)
            : sender.sendZeroCopy(from.start() + offset, bytes, registration));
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
    return reportIfStalled(sender.isDelivered());
  }

  public int read(HostBuffer into, long offset, int bytes, boolean zeroCopy) {
    int available = pollAvailable(into, zeroCopy);
    if (receiver.isDirect()) {
      return reportIfStalled(readInPlace(into, offset, bytes));
    }
    int piece = Math.min(bytes, available);
    if (piece == 0) {
      return reportIfStalled(0);
    }
    if (into.isGpuBacked()) {
      Registration registration = requireNonNull(registrationOf(into, true));
      queuePairs.adapter.loopback.copyToGpu(
          receiver.address(), queuePairs.registration, into.start() + offset, registration, piece);
    } else {
      MemorySegment.copy(RawMemory.ALL_MEMORY, receiver.address(), into.memory(), offset, piece);
    }
    skip(piece);
    return piece;
  }

  private int readInPlace(HostBuffer into, long offset, int bytes) {
    Registration registration = requireNonNull(registrationOf(into, true));
    int filled = receiver.readInPlace(into.start() + offset, bytes, registration);
    receiver.returnCredits();
    if (filled > 0 && registration.isOnGpu()) {
      queuePairs.adapter.loopback.flushGpuWrites(into.start() + offset + filled - 1, registration);
    }
    return filled;
  }

  public int peek() {
    return reportIfStalled(pollAvailable(null, false));
  }

  public long peekAddress() {
    return receiver.address();
  }

  public void skip(int bytes) {
    receiver.skip(bytes);
    receiver.returnCredits();
  }

  /**
   * Returns how many bytes have arrived, after answering any request of the sender for a target.
   */
  private int pollAvailable(@Nullable HostBuffer into, boolean zeroCopy) {
    int available = receiver.available();
    if (available == 0) {
      poll();
      available = receiver.available();
    }
    if (receiver.overrunsRing()) {
      livenessSocket.recordFault("a chunk that overruns the ring buffer arrived");
      return 0;
    }
    if (receiver.hasSendRequest()) {
      receiver.answerSendRequest(
          into != null
              && into.allocation() instanceof Region region
              && region.allowsRdmaWrites()
              && registrationOf(into, zeroCopy) != null);
    }
    receiver.returnCredits();
    return available;
  }

  private @Nullable Registration registrationOf(HostBuffer buffer, boolean zeroCopy) {
    return buffer.allocation() instanceof Region region && (zeroCopy || region.isOnGpu())
        ? queuePairs.adapter.registrations.find(region, warn)
        : null;
  }

  /** Arms the completion queue, so that any later completion wakes the link's thread. */
  public void prepareToSleep() {
    queuePairs.queue.arm();
    poll();
    livenessSocket.checkSocket();
    for (int pair = 0; pair < queuePairs.connectedCount(); pair++) {
      livenessSocket.recordFault(queuePairs.pair(pair).postError());
    }
  }

  /** Passes each new completion to the part of the link that it concerns. */
  void poll() {
    CompletionQueue queue = queuePairs.queue;
    while (queue.next()) {
      String error = queue.error();
      int id = (int) queue.id();
      if (error != null) {
        livenessSocket.recordFault(error);
      } else if (id < 0) {
        onReceive(~id, queue.immediate());
      } else if (id >= RdmaSlots.FIRST_ID) {
        requireNonNull(slots).onCompletion(id);
      } else if (id == RdmaReceiver.CONTROL_WRITE_ID) {
        receiver.onControlWriteCompleted();
      } else {
        sender.complete(id);
      }
    }
    if (queue.isBroken()) {
      livenessSocket.recordFault("its completion queue is broken");
    }
  }

  private void onReceive(int pair, int immediate) {
    if (++consumedReceives[pair] == QueuePair.RECEIVE_BATCH) {
      consumedReceives[pair] = 0;
      queuePairs.pair(pair).postReceives();
    }
    sender.credit(ImmediateData.credits(immediate));
    if (ImmediateData.bytes(immediate) > ImmediateData.MAX_CHUNK_BYTES) {
      livenessSocket.recordFault(
          "an oversized chunk of " + ImmediateData.bytes(immediate) + " bytes arrived");
    } else if (ImmediateData.kind(immediate) >= ImmediateData.SLOT) {
      requireNonNull(slots).onArrival(immediate);
    } else if (ImmediateData.kind(immediate) == ImmediateData.GRANT) {
      sender.grantArrived();
    } else if (ImmediateData.kind(immediate) != ImmediateData.CREDIT) {
      receiver.onChunk(pair, immediate);
    }
  }

  /** Reports errors only if no data moved, since the data that arrived before an error is valid. */
  boolean reportIfStalled(boolean moved) {
    if (!moved) {
      livenessSocket.reportFault();
    }
    return moved;
  }

  private int reportIfStalled(int moved) {
    return reportIfStalled(moved > 0) ? moved : 0;
  }

  /** Returns the stream's name in the log. */
  @Override
  public String toString() {
    return name;
  }
}
