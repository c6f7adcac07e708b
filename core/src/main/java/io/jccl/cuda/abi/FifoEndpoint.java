package io.jccl.cuda.abi;

import static io.jccl.cuda.abi.Structs.FIFO_CONFIG;

/**
 * The constants of one endpoint of a FIFO. A rank has four endpoints for each peer: receiving and
 * sending, for collectives and for transfers.
 *
 * @param local the control block that this rank polls
 * @param remote the control block that the other endpoint polls
 * @param packets the slots of the low-latency protocol, or 0 if the FIFO has none
 * @param mappings the sender's row of this rank's {@linkplain BufferHandle table}, or 0
 * @param ownWaitFlags the control block in host memory whose wait flags wake this rank's streams,
 *     or 0 if they never wait on one
 * @param peerWaitFlags the same for the other endpoint
 * @param systemScope whether the other endpoint is outside this GPU, so that fences need system
 *     scope
 * @param isOnHost whether the control blocks are in host memory
 */
public record FifoEndpoint(
    long local,
    long remote,
    long slots,
    int slotBytes,
    long packets,
    int slotPackets,
    long mappings,
    long ownWaitFlags,
    long peerWaitFlags,
    int peer,
    boolean systemScope,
    boolean isOnHost) {
  /** The two kinds of FIFO: for collectives, and for transfers (sends and receives). */
  public static final int COLLECTIVES = 0;

  public static final int TRANSFERS = 1;

  /** The size of the constants, which come first in an endpoint. */
  public static final int CONSTANT_BYTES = FIFO_CONFIG.bytes();

  /**
   * Returns the index of the receiving endpoint for a FIFO kind and peer. The sending endpoint has
   * the next index.
   */
  public static int index(int fifoKind, int peer, int size) {
    return 2 * (fifoKind * size + peer);
  }

  /** Returns whether the endpoint with an {@link #index} is the sending one. */
  public static boolean sends(int index) {
    return index % 2 == 1;
  }

  /** Returns the FIFO kind of the endpoint with an {@link #index}. */
  public static int kindOf(int index, int size) {
    return index / 2 / size;
  }

  /** Returns the peer of the endpoint with an {@link #index}. */
  public static int peerOf(int index, int size) {
    return index / 2 % size;
  }

  /**
   * Returns an endpoint whose other end is the proxy. {@code control} is the address of two control
   * blocks in host memory: the kernels' and the proxy's.
   */
  public static FifoEndpoint toProxy(long control, long slots, int slotBytes, int peer) {
    long remote = control + FifoControlBlock.BYTES;
    return new FifoEndpoint(
        control, remote, slots, slotBytes, 0, 0, 0, control, 0, peer, true, true);
  }

  /** Returns the address of the flag on which a stream waits for this endpoint. */
  public long waitFlag(boolean sends) {
    return new FifoControlBlock(ownWaitFlags).waitFlag(!sends);
  }

  public void writeTo(StructWriter to, int at) {
    to.putLong(at + FIFO_CONFIG.offset("local"), local);
    to.putLong(at + FIFO_CONFIG.offset("remote"), remote);
    to.putLong(at + FIFO_CONFIG.offset("slots"), slots);
    to.putLong(at + FIFO_CONFIG.offset("packets"), packets);
    to.putLong(at + FIFO_CONFIG.offset("mappings"), mappings);
    to.putLong(at + FIFO_CONFIG.offset("ownWaitFlags"), ownWaitFlags);
    to.putLong(at + FIFO_CONFIG.offset("peerWaitFlags"), peerWaitFlags);
    to.putInt(at + FIFO_CONFIG.offset("slotBytes"), slotBytes);
    to.putInt(at + FIFO_CONFIG.offset("slotPackets"), slotPackets);
    to.putInt(at + FIFO_CONFIG.offset("peer"), peer);
    to.putInt(at + FIFO_CONFIG.offset("systemScope"), systemScope ? 1 : 0);
    to.putInt(at + FIFO_CONFIG.offset("isOnHost"), isOnHost ? 1 : 0);
  }
}
