package io.jccl.rdma;

import static io.jccl.rdma.QueuePairGroup.RING;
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
  private static final int MIN_DIRECT_BYTES = 64 << 10;

  private enum SendMode {
    RING,
    MAY_REQUEST,
    DIRECT
  }

  private final QueuePairGroup queuePairs;
  private final RdmaReceiver receiver;

  // The state of each slot's chunk.
  private final int[] ringBytesBySlot = new int[SLOTS];
  private final int[] zeroCopyBytesBySlot = new int[SLOTS];
  private final boolean[] unfinished = new boolean[SLOTS];

  // Running counts of chunks.
  private long posted;
  private long completed;
  private long credited;
  private long freed;

  /** The ring offset of the next chunk, and how many of its bytes have been copied there. */
  private int ringOffset;

  private int copiedBytes;
  private int ringUsed;

  /**
   * The zero-copy bytes that have been posted, and completed, but not yet reported to the caller.
   */
  private int zeroCopyPosted;

  private int zeroCopyCompleted;

  private SendMode mode = SendMode.RING;
  private long unpostedBytes;
  private long grantsArrived;
  private long grantsUsed;
  private int grantFilled;

  RdmaSender(QueuePairGroup queuePairs, RdmaReceiver receiver) {
    this.queuePairs = queuePairs;
    this.receiver = receiver;
  }

  /** Starts a message of {@code bytes} bytes, which are either all copied or all sent zero-copy. */
  void begin(long bytes) {
    unpostedBytes = bytes;
    mode = bytes < MIN_DIRECT_BYTES ? SendMode.RING : SendMode.MAY_REQUEST;
  }

  /** Copies as many bytes as fit into the next chunk, and returns how many. */
  int copy(MemorySegment from, long offset, int bytes) {
    int room = room();
    int piece = Math.min(bytes, room);
    MemorySegment.copy(
        from,
        offset,
        RawMemory.ALL_MEMORY,
        queuePairs.sendArea() + RING + ringOffset + copiedBytes,
        piece);
    copiedBytes += piece;
    if (piece == room) {
      flush();
    }
    return piece;
  }

  /** Has the adapter read these bytes in place. Returns how many more of them have completed. */
  int sendZeroCopy(long address, int bytes, Registration registration) {
    if (mode == SendMode.MAY_REQUEST && hasSlot()) {
      postToRing(ImmediateData.REQUEST_TO_SEND, 0, 0, registration);
      mode = SendMode.DIRECT;
    }
    while (zeroCopyPosted < bytes
        && hasSlot()
        && postZeroCopyChunk(address + zeroCopyPosted, bytes - zeroCopyPosted, registration)) {
      // Keep several chunks in flight at once.
    }
    int done = zeroCopyCompleted;
    zeroCopyPosted -= done;
    zeroCopyCompleted = 0;
    return done;
  }

  private boolean postZeroCopyChunk(long address, int offered, Registration registration) {
    long grant = queuePairs.receiveArea() + ClearToSend.offset(grantsUsed);
    boolean isGranted = mode == SendMode.DIRECT && grantsUsed < grantsArrived;
    if (isGranted && ClearToSend.bytes(grant) == 0) {
      grantsUsed++;
      mode = SendMode.RING;
    }
    int room =
        mode == SendMode.RING ? room() : isGranted ? ClearToSend.bytes(grant) - grantFilled : 0;
    int piece = Math.min(offered, room);
    boolean mayGrow = piece < room && piece < unpostedBytes && zeroCopyPosted > 0;
    if (piece == 0 || mayGrow) {
      return false;
    }
    if (mode == SendMode.RING) {
      postToRing(ImmediateData.RING, address, piece, registration);
    } else {
      postToGrant(grant, address, piece, registration);
    }
    zeroCopyPosted += piece;
    unpostedBytes -= piece;
    return true;
  }

  /**
   * Posts the bytes that have been copied. Their slot was already free when the first was copied.
   */
  void flush() {
    if (copiedBytes > 0) {
      postToRing(ImmediateData.RING, 0, 0, queuePairs.registration);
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
    int maxBytes =
        Math.min(
            ImmediateData.MAX_CHUNK_BYTES, queuePairs.ringBytes - Math.max(ringOffset, ringUsed));
    return hasSlot() ? maxBytes - copiedBytes : 0;
  }

  /** Posts one work request to the ring: the copied bytes, followed by the zero-copy bytes. */
  private void postToRing(int kind, long address, int zeroCopyBytes, Registration registration) {
    pair().addSge(queuePairs.sendArea() + RING + ringOffset, copiedBytes, queuePairs.registration);
    pair().addSge(address, zeroCopyBytes, registration);
    int ringBytes =
        post(
            kind,
            copiedBytes + zeroCopyBytes,
            zeroCopyBytes,
            queuePairs.peerReceiveArea() + RING + ringOffset,
            queuePairs.peerKey());
    ringOffset = (ringOffset + ringBytes) % queuePairs.ringBytes;
    ringUsed += ringBytes;
    copiedBytes = 0;
  }

  private void postToGrant(long grant, long address, int zeroCopyBytes, Registration registration) {
    pair().addSge(address, zeroCopyBytes, registration);
    long target = ClearToSend.address(grant) + grantFilled;
    int key = ClearToSend.key(grant);
    grantFilled += zeroCopyBytes;
    if (grantFilled == ClearToSend.bytes(grant)) {
      grantFilled = 0;
      grantsUsed++;
    }
    post(ImmediateData.DIRECT, zeroCopyBytes, zeroCopyBytes, target, key);
  }

  /** Posts the gathered chunk, and returns how many bytes of the ring it occupies. */
  private int post(int kind, int bytes, int zeroCopyBytes, long target, int key) {
    int immediate = ImmediateData.encode(kind, bytes, receiver.takeCredits());
    int slot = (int) (posted % SLOTS);
    ringBytesBySlot[slot] = ImmediateData.ringBytes(immediate);
    zeroCopyBytesBySlot[slot] = zeroCopyBytes;
    unfinished[slot] = true;
    pair().postWrite(slot, target, key, immediate);
    posted++;
    return ringBytesBySlot[slot];
  }

  private QueuePair pair() {
    return queuePairs.pair((int) (posted % queuePairs.connectedCount()));
  }

  /** Records a completion. Queue pairs may overtake each other, but bytes are reported in order. */
  void complete(int slot) {
    unfinished[slot] = false;
    for (; completed < posted && !unfinished[(int) (completed % SLOTS)]; completed++) {
      zeroCopyCompleted += zeroCopyBytesBySlot[(int) (completed % SLOTS)];
    }
    free();
  }

  void credit(int chunks) {
    credited += chunks;
    free();
  }

  private void free() {
    for (; freed < Math.min(credited, completed); freed++) {
      ringUsed -= ringBytesBySlot[(int) (freed % SLOTS)];
    }
  }

  void grantArrived() {
    grantsArrived++;
  }
}
