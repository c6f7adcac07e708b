package io.jccl.rdma;

import static io.jccl.rdma.QueuePairGroup.RING;
import static io.jccl.rdma.QueuePairGroup.SLOTS;

import io.jccl.os.QueuePair;
import io.jccl.os.RdmaDevice.Registration;

/**
 * The receiving half of an RDMA link. It puts chunks in order, and sends the control writes, grants
 * and credits, that pace the sender.
 */
final class RdmaReceiver {
  /** The work request id of a control write. A chunk's id is its slot. */
  static final int CONTROL_WRITE_ID = SLOTS;

  private final QueuePairGroup queuePairs;

  /** For each slot, the immediate value of the chunk that has arrived, or 0. */
  private final int[] immediates = new int[SLOTS];

  /** The number of chunks that have arrived on each queue pair. */
  private final long[] arrivals;

  private long consumed;

  /** The ring offset of the oldest chunk, and how many of its bytes have been consumed. */
  private int ringOffset;

  private int chunkBytesConsumed;
  private int uncreditedChunks;
  private int uncreditedBytes;
  private int controlWritesInFlight;

  private boolean hasSendRequest;
  private boolean isDirect;
  private long ungrantedBytes;
  private int grantedBytes;
  private long grantCount;

  RdmaReceiver(QueuePairGroup queuePairs) {
    this.queuePairs = queuePairs;
    arrivals = new long[queuePairs.connectedCount()];
  }

  void begin(long bytes) {
    ungrantedBytes = bytes;
  }

  void onChunk(int pair, int immediate) {
    immediates[(int) ((pair + arrivals[pair]++ * arrivals.length) % SLOTS)] = immediate;
  }

  void onControlWriteCompleted() {
    controlWritesInFlight--;
  }

  /** Returns how many bytes of the oldest chunk are left, or 0 if it has not arrived. */
  int available() {
    while (oldest() != 0 && ImmediateData.bytes(oldest()) == 0) {
      skip(0);
    }
    return ImmediateData.bytes(oldest()) - chunkBytesConsumed;
  }

  /** Whether the oldest chunk would end beyond the ring, as only a faulty sender's does. */
  boolean overrunsRing() {
    return !isDirect && ringOffset + ImmediateData.bytes(oldest()) > queuePairs.ringBytes;
  }

  /** Returns the address of the available bytes in the ring. Invalid if {@link #isDirect}. */
  long address() {
    return queuePairs.receiveArea() + RING + ringOffset + chunkBytesConsumed;
  }

  void skip(int bytes) {
    int immediate = oldest();
    chunkBytesConsumed += bytes;
    if (chunkBytesConsumed == ImmediateData.bytes(immediate)) {
      immediates[(int) (consumed++ % SLOTS)] = 0;
      chunkBytesConsumed = 0;
      hasSendRequest |= ImmediateData.kind(immediate) == ImmediateData.REQUEST_TO_SEND;
      ringOffset = (ringOffset + ImmediateData.ringBytes(immediate)) % queuePairs.ringBytes;
      uncreditedChunks++;
      uncreditedBytes += ImmediateData.ringBytes(immediate);
    }
  }

  private int oldest() {
    return immediates[(int) (consumed % SLOTS)];
  }

  /** Returns whether the sender is waiting for {@link #answerSendRequest}. */
  boolean hasSendRequest() {
    return hasSendRequest;
  }

  /**
   * Decides whether the message is written directly to the user's buffer or to the ring. Does
   * nothing if no control write can be posted now.
   */
  void answerSendRequest(boolean zeroCopy) {
    if (canPostControlWrite()) {
      hasSendRequest = false;
      isDirect = zeroCopy;
      if (!zeroCopy) {
        grant(0, 0, 0);
      }
    }
  }

  boolean isDirect() {
    return isDirect;
  }

  /** Grants this range to the sender, and returns how many of its first bytes have been filled. */
  int readInPlace(long address, int bytes, Registration registration) {
    int filled = Math.min(available(), grantedBytes);
    if (filled > 0) {
      skip(filled);
    }
    for (int wanted = Math.min(bytes, filled + ClearToSend.WINDOW_BYTES); grantedBytes < wanted; ) {
      int piece = Math.min(wanted - grantedBytes, ImmediateData.MAX_CHUNK_BYTES);
      boolean mayGrow =
          piece < ImmediateData.MAX_CHUNK_BYTES && piece < ungrantedBytes && grantedBytes > 0;
      if (mayGrow || !canPostControlWrite()) {
        break;
      }
      grant(address + grantedBytes, registration.remoteKey(), piece);
      grantedBytes += piece;
      ungrantedBytes -= piece;
    }
    grantedBytes -= filled;
    isDirect = ungrantedBytes + grantedBytes > 0;
    return filled;
  }

  private void grant(long address, int key, int bytes) {
    int offset = ClearToSend.offset(grantCount++);
    ClearToSend.write(queuePairs.sendArea() + offset, address, key, bytes);
    postControlWrite(ImmediateData.GRANT, offset, ClearToSend.BYTES);
  }

  /** Returns credits in a control write, if no outgoing chunk has carried them in time. */
  void returnCredits() {
    if ((uncreditedChunks >= SLOTS / 2 || uncreditedBytes >= queuePairs.ringBytes / 2)
        && canPostControlWrite()) {
      postControlWrite(ImmediateData.CREDIT, 0, 0);
    }
  }

  /** Returns the credits for the next outgoing write, and resets them. */
  int takeCredits() {
    int credits = uncreditedChunks;
    uncreditedChunks = 0;
    uncreditedBytes = 0;
    return credits;
  }

  private boolean canPostControlWrite() {
    return controlWritesInFlight < QueuePairGroup.MAX_CONTROL_WRITES;
  }

  /** Posts a control write. All of them use the first queue pair, which keeps grants in order. */
  private void postControlWrite(int kind, int offset, int bytes) {
    QueuePair pair = queuePairs.pair(0);
    pair.addSge(queuePairs.sendArea() + offset, bytes, queuePairs.registration);
    pair.postWrite(
        CONTROL_WRITE_ID,
        queuePairs.peerReceiveArea() + offset,
        queuePairs.peerKey(),
        ImmediateData.encode(kind, 0, takeCredits()));
    controlWritesInFlight++;
  }
}
