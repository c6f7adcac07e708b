package io.jccl.rdma;

import static io.jccl.rdma.QueuePairGroup.RING_BYTES;
import static io.jccl.rdma.QueuePairGroup.SLOTS;

import io.jccl.os.QueuePair;
import io.jccl.os.RdmaDevice.Registration;

/**
 * The receiving half of an RDMA link. It puts chunks in order, and sends the control writes, grants
 * and credits, that pace the sender.
 */
final class RdmaReceiver {
  /** The work request id of a control write. A chunk's id is its slot. */
  static final int NOTE = SLOTS;

  private final QueuePairGroup queuePairs;

  /** For each slot, the immediate value of the chunk that has arrived, or 0. */
  private final int[] words = new int[SLOTS];

  /** The number of chunks that have arrived on each queue pair. */
  private final long[] arrivals;

  private long consumed;

  /** The ring offset of the oldest chunk, and how many of its bytes have been consumed. */
  private int start;

  private int taken;
  private int owedChunks;
  private int owedBytes;
  private int notesUnderWay;

  private boolean isAsked;
  private boolean isDirect;
  private long ungranted;
  private int granted;
  private long grants;

  RdmaReceiver(QueuePairGroup queuePairs) {
    this.queuePairs = queuePairs;
    arrivals = new long[queuePairs.width()];
  }

  void begin(long bytes) {
    ungranted = bytes;
  }

  void arrive(int pair, int word) {
    words[(int) ((pair + arrivals[pair]++ * arrivals.length) % SLOTS)] = word;
  }

  void noteCompleted() {
    notesUnderWay--;
  }

  /** Returns how many bytes of the oldest chunk are left, or 0 if it has not arrived. */
  int available() {
    while (oldest() != 0 && ImmediateData.bytes(oldest()) == 0) {
      skip(0);
    }
    return ImmediateData.bytes(oldest()) - taken;
  }

  /** Returns the address of the available bytes in the ring. Invalid if {@link #isDirect}. */
  long address() {
    return queuePairs.in() + start + taken;
  }

  void skip(int bytes) {
    int word = oldest();
    taken += bytes;
    if (taken == ImmediateData.bytes(word)) {
      words[(int) (consumed++ % SLOTS)] = 0;
      taken = 0;
      isAsked |= ImmediateData.kind(word) == ImmediateData.ASKING;
      start = (start + ImmediateData.footprint(word)) % RING_BYTES;
      owedChunks++;
      owedBytes += ImmediateData.footprint(word);
    }
  }

  private int oldest() {
    return words[(int) (consumed % SLOTS)];
  }

  /** Returns whether the sender is waiting for {@link #answer}. */
  boolean isAsked() {
    return isAsked;
  }

  /**
   * Decides whether the message is written directly to the user's buffer or to the ring. Does
   * nothing if no control write can be posted now.
   */
  void answer(boolean inPlace) {
    if (canNote()) {
      isAsked = false;
      isDirect = inPlace;
      if (!inPlace) {
        grant(0, 0, 0);
      }
    }
  }

  boolean isDirect() {
    return isDirect;
  }

  /** Grants this range to the sender, and returns how many of its first bytes have been filled. */
  int readInPlace(long address, int bytes, Registration keys) {
    int filled = Math.min(available(), granted);
    if (filled > 0) {
      skip(filled);
    }
    for (int wanted = Math.min(bytes, filled + ClearToSend.WINDOW_BYTES); granted < wanted; ) {
      int piece = Math.min(wanted - granted, ImmediateData.MOST_BYTES);
      boolean mayGrow = piece < ImmediateData.MOST_BYTES && piece < ungranted && granted > 0;
      if (mayGrow || !canNote()) {
        break;
      }
      grant(address + granted, keys.remoteKey(), piece);
      granted += piece;
      ungranted -= piece;
    }
    granted -= filled;
    isDirect = ungranted + granted > 0;
    return filled;
  }

  private void grant(long address, int key, int bytes) {
    int offset = ClearToSend.offset(grants++);
    ClearToSend.write(queuePairs.out() + offset, address, key, bytes);
    note(ImmediateData.GRANT, offset, ClearToSend.BYTES);
  }

  /** Returns credits in a control write, if no outgoing chunk has carried them in time. */
  void repay() {
    if ((owedChunks >= SLOTS / 2 || owedBytes >= RING_BYTES / 2) && canNote()) {
      note(ImmediateData.CREDIT, 0, 0);
    }
  }

  /** Returns the credits for the next outgoing write, and resets them. */
  int takeCredits() {
    int credits = owedChunks;
    owedChunks = 0;
    owedBytes = 0;
    return credits;
  }

  private boolean canNote() {
    return notesUnderWay < QueuePairGroup.NOTES;
  }

  /** Posts a control write. All of them use the first queue pair, which keeps grants in order. */
  private void note(int kind, int offset, int bytes) {
    QueuePair pair = queuePairs.pair(0);
    pair.gather(queuePairs.out() + offset, bytes, queuePairs.keys);
    pair.write(
        NOTE,
        queuePairs.peerIn() + offset,
        queuePairs.peerKey(),
        ImmediateData.word(kind, 0, takeCredits()));
    notesUnderWay++;
  }
}
