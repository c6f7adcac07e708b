package io.jccl.cuda.abi;

/** The sizes that are compiled into the kernels. */
public final class KernelLimits {
  public static final int WARP = 32;

  /** The most ranks of a direct collective, in which one lane of a warp polls each rank. */
  public static final int MAX_RANKS = WARP;

  public static final int THREADS = 512;
  public static final int BLOCKS_PER_SM = 2;
  public static final int MAX_CHANNELS = 64;

  /** The most thread blocks that share the messages of a FIFO. */
  public static final int MAX_THREAD_BLOCKS = 128;

  /** The warps of a program's block that wait for messages and pass them on. */
  public static final int CONTROL_WARPS = 2;

  /** The most FIFOs of a program's step. */
  public static final int MAX_STEP_FIFOS = 2 * WARP;

  /** A packet of the low-latency protocol carries half as much data as it is long. */
  public static final int PACKET_BYTES = 16;

  public static final int PACKET_DATA_BYTES = 8;

  /** How many packets a thread has in flight. */
  public static final int PACKETS_PER_THREAD = 4;

  /** The packets that are reserved for the header of a channel's round. */
  public static final int HEADER_PACKETS = 8;

  /** The numbers of collectives, and of transfers, that fit in the argument of one launch. */
  public static final int GROUP_CALLS = 16;

  public static final int INLINE_TRANSFERS = 16;

  /** The number of FIFO endpoints that one launch can add. */
  public static final int NEW_ENDPOINTS = 32;

  private KernelLimits() {}
}
