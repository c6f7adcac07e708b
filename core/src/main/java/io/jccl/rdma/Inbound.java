package io.jccl.rdma;

import static io.jccl.rdma.Cable.RING_BYTES;
import static io.jccl.rdma.Cable.SLOTS;

import io.jccl.os.QueuePair;
import io.jccl.os.RdmaDevice.Registration;

/** The receiving half of a link. It puts chunks in order, and sends the notes that pace them. */
final class Inbound {
  /** The id of a note's work request. Those of chunks are their slots. */
  static final int NOTE = SLOTS;

  private final Cable cable;

  /** By slot, the word of the chunk that has arrived, or 0. */
  private final int[] words = new int[SLOTS];

  /** By queue pair. */
  private final long[] arrivals;

  private long consumed;

  /** Where in the ring the oldest chunk starts, and how much of it has been taken. */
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

  Inbound(Cable cable) {
    this.cable = cable;
    arrivals = new long[cable.width()];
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

  /** How many bytes of the oldest chunk are left; 0 if it has not arrived. */
  int available() {
    while (oldest() != 0 && Chunk.bytes(oldest()) == 0) {
      skip(0);
    }
    return Chunk.bytes(oldest()) - taken;
  }

  /** Where they lie, unless the message {@link #isDirect}. */
  long address() {
    return cable.in() + start + taken;
  }

  void skip(int bytes) {
    int word = oldest();
    taken += bytes;
    if (taken == Chunk.bytes(word)) {
      words[(int) (consumed++ % SLOTS)] = 0;
      taken = 0;
      isAsked |= Chunk.kind(word) == Chunk.ASKING;
      start = (start + Chunk.footprint(word)) % RING_BYTES;
      owedChunks++;
      owedBytes += Chunk.footprint(word);
    }
  }

  private int oldest() {
    return words[(int) (consumed % SLOTS)];
  }

  /** Whether the sender waits for {@link #answer}. */
  boolean isAsked() {
    return isAsked;
  }

  /** Says whether the message is to be written in place. Does nothing if no note can be sent. */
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

  /** Lets the sender write to this range, and returns how much of its start has been filled. */
  int readInPlace(long address, int bytes, Registration keys) {
    int filled = Math.min(available(), granted);
    if (filled > 0) {
      skip(filled);
    }
    for (int wanted = Math.min(bytes, filled + Grant.WINDOW_BYTES); granted < wanted; ) {
      int piece = Math.min(wanted - granted, Chunk.MOST_BYTES);
      boolean mayGrow = piece < Chunk.MOST_BYTES && piece < ungranted && granted > 0;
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
    int offset = Grant.offset(grants++);
    Grant.write(cable.out() + offset, address, key, bytes);
    note(Chunk.GRANT, offset, Grant.BYTES);
  }

  /** Gives credit by a note of its own, if no chunk has come along to carry it in time. */
  void repay() {
    if ((owedChunks >= SLOTS / 2 || owedBytes >= RING_BYTES / 2) && canNote()) {
      note(Chunk.CREDIT, 0, 0);
    }
  }

  /** The credit for the next word that goes out. */
  int takeCredits() {
    int credits = owedChunks;
    owedChunks = 0;
    owedBytes = 0;
    return credits;
  }

  private boolean canNote() {
    return notesUnderWay < Cable.NOTES;
  }

  /** All take the first queue pair, which keeps grants in order. */
  private void note(int kind, int offset, int bytes) {
    QueuePair pair = cable.pair(0);
    pair.gather(cable.out() + offset, bytes, cable.keys);
    pair.write(NOTE, cable.peerIn() + offset, cable.peerKey(), Chunk.word(kind, 0, takeCredits()));
    notesUnderWay++;
  }
}
