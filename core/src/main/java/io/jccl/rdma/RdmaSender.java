package io.jccl.rdma;

import static io.jccl.rdma.QueuePairGroup.RING_BYTES;
import static io.jccl.rdma.QueuePairGroup.SLOTS;

import io.jccl.os.QueuePair;
import io.jccl.os.RawMemory;
import io.jccl.os.RdmaDevice.Registration;
import java.lang.foreign.MemorySegment;

/**
 * The sending half of an RDMA link. Each chunk is one work request, and chunks use the queue pairs
 * round-robin. A chunk's slot and its range of the ring are free again once the receiver has
 * returned its credit and the adapter has reported its completion.
 */
final class RdmaSender {
  /** From this size on, saving the receiver's copy is worth asking it where the data should go. */
  private static final int LEAST_DIRECT_BYTES = 64 << 10;

  private enum Way {
    RING,
    MAY_ASK,
    DIRECT
  }

  private final QueuePairGroup queuePairs;
  private final RdmaReceiver receiver;

  // The state of each slot's chunk.
  private final int[] footprints = new int[SLOTS];
  private final int[] loans = new int[SLOTS];
  private final boolean[] unfinished = new boolean[SLOTS];

  // Running counts of chunks.
  private long posted;
  private long completed;
  private long credited;
  private long freed;

  /** The ring offset of the next chunk, and how many of its bytes have been copied there. */
  private int start;

  private int held;
  private int ringUsed;

  /**
   * The zero-copy bytes that have been posted, and completed, but not yet reported to the caller.
   */
  private int lent;

  private int returned;

  private Way way = Way.RING;
  private long unlent;
  private long grantsArrived;
  private long grantsUsed;
  private int grantFilled;

  RdmaSender(QueuePairGroup queuePairs, RdmaReceiver receiver) {
    this.queuePairs = queuePairs;
    this.receiver = receiver;
  }

  /** Starts a message of {@code bytes} bytes, which are either all copied or all sent zero-copy. */
  void begin(long bytes) {
    unlent = bytes;
    way = bytes < LEAST_DIRECT_BYTES ? Way.RING : Way.MAY_ASK;
  }

  /** Copies as many bytes as fit into the next chunk, and returns how many. */
  int copy(MemorySegment from, long at, int bytes) {
    int room = room();
    int piece = Math.min(bytes, room);
    MemorySegment.copy(from, at, RawMemory.EVERYTHING, queuePairs.out() + start + held, piece);
    held += piece;
    if (piece == room) {
      flush();
    }
    return piece;
  }

  /** Has the adapter read these bytes in place. Returns how many more of them have completed. */
  int lend(long address, int bytes, Registration keys) {
    if (way == Way.MAY_ASK && hasSlot()) {
      postToRing(ImmediateData.ASKING, 0, 0, keys);
      way = Way.DIRECT;
    }
    while (lent < bytes && hasSlot() && lendChunk(address + lent, bytes - lent, keys)) {
      // Keep several chunks in flight at once.
    }
    int done = returned;
    lent -= done;
    returned = 0;
    return done;
  }

  private boolean lendChunk(long address, int offered, Registration keys) {
    long grant = queuePairs.in() + ClearToSend.offset(grantsUsed);
    boolean isGranted = way == Way.DIRECT && grantsUsed < grantsArrived;
    if (isGranted && ClearToSend.bytes(grant) == 0) {
      grantsUsed++;
      way = Way.RING;
    }
    int room = way == Way.RING ? room() : isGranted ? ClearToSend.bytes(grant) - grantFilled : 0;
    int piece = Math.min(offered, room);
    boolean mayGrow = piece < room && piece < unlent && lent > 0;
    if (piece == 0 || mayGrow) {
      return false;
    }
    if (way == Way.RING) {
      postToRing(ImmediateData.RING, address, piece, keys);
    } else {
      postToGrant(grant, address, piece, keys);
    }
    lent += piece;
    unlent -= piece;
    return true;
  }

  /**
   * Posts the bytes that have been copied. Their slot was already free when the first was copied.
   */
  void flush() {
    if (held > 0) {
      postToRing(ImmediateData.RING, 0, 0, queuePairs.keys);
    }
  }

  /** Returns whether the peer's adapter has acknowledged everything that was posted. */
  boolean isDelivered() {
    return completed == posted;
  }

  private boolean hasSlot() {
    return posted - freed < SLOTS;
  }

  private int room() {
    int most = Math.min(ImmediateData.MOST_BYTES, RING_BYTES - Math.max(start, ringUsed));
    return hasSlot() ? most - held : 0;
  }

  /** Posts one work request to the ring: the copied bytes, followed by the zero-copy bytes. */
  private void postToRing(int kind, long address, int loan, Registration keys) {
    pair().gather(queuePairs.out() + start, held, queuePairs.keys);
    pair().gather(address, loan, keys);
    int footprint =
        post(kind, held + loan, loan, queuePairs.peerIn() + start, queuePairs.peerKey());
    start = (start + footprint) % RING_BYTES;
    ringUsed += footprint;
    held = 0;
  }

  private void postToGrant(long grant, long address, int loan, Registration keys) {
    pair().gather(address, loan, keys);
    long target = ClearToSend.address(grant) + grantFilled;
    int key = ClearToSend.key(grant);
    grantFilled += loan;
    if (grantFilled == ClearToSend.bytes(grant)) {
      grantFilled = 0;
      grantsUsed++;
    }
    post(ImmediateData.DIRECT, loan, loan, target, key);
  }

  /** Posts the gathered chunk, and returns how many bytes of the ring it occupies. */
  private int post(int kind, int bytes, int loan, long target, int key) {
    int word = ImmediateData.word(kind, bytes, receiver.takeCredits());
    int slot = (int) (posted % SLOTS);
    footprints[slot] = ImmediateData.footprint(word);
    loans[slot] = loan;
    unfinished[slot] = true;
    pair().write(slot, target, key, word);
    posted++;
    return footprints[slot];
  }

  private QueuePair pair() {
    return queuePairs.pair((int) (posted % queuePairs.width()));
  }

  /** Records a completion. Queue pairs may overtake each other, but bytes are reported in order. */
  void complete(int slot) {
    unfinished[slot] = false;
    for (; completed < posted && !unfinished[(int) (completed % SLOTS)]; completed++) {
      returned += loans[(int) (completed % SLOTS)];
    }
    free();
  }

  void credit(int chunks) {
    credited += chunks;
    free();
  }

  private void free() {
    for (; freed < Math.min(credited, completed); freed++) {
      ringUsed -= footprints[(int) (freed % SLOTS)];
    }
  }

  void grantArrived() {
    grantsArrived++;
  }
}
