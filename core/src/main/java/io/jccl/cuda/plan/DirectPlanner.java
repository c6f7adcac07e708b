package io.jccl.cuda.plan;

import static io.jccl.cuda.abi.KernelLimits.MAX_CHANNELS;
import static io.jccl.cuda.abi.KernelLimits.MAX_RANKS;
import static io.jccl.cuda.abi.KernelLimits.PACKET_DATA_BYTES;

import io.jccl.call.CallKind;
import io.jccl.call.CallSignature;
import io.jccl.cuda.abi.DirectPlan;
import io.jccl.cuda.abi.KernelLimits;

/**
 * Plans direct collectives: who gives what to whom, in which protocol, and on which channels. A
 * plan follows from the call's signature and count alone. Every plan reduces in rank order, so a
 * result's bits do not depend on it.
 *
 * <p>In one round, each target gets all that its output depends on. All-reduce, reduce and
 * broadcast can also take two rounds, in which each rank works on one slice. That costs a second
 * trip, and no link then carries more than the least possible. The root of a reduce or broadcast
 * gets no slice, since its link is the busiest.
 *
 * @param hasSlowLinks whether some ranks are joined by PCIe, where packets cost more than they save
 *     at a smaller size
 */
public record DirectPlanner(GridSizer grid, AreaLayout layout, boolean hasSlowLinks) {
  /** A second round pays once it saves the ranks about this many bytes together. */
  private static final int SECOND_ROUND_BYTES = 512 << 10;

  /** The most that a channel stages for all peers together, to spare an all-reduce a round. */
  private static final int MAX_ONE_ROUND_STAGED_BYTES = 56 << 10;

  /** How many packets a block should take from all ranks together, while channels are left. */
  private static final int PACKETS_PER_BLOCK = 256;

  /**
   * The most data that a rank takes in packets from all ranks together, in one round. Above four
   * ranks it is half of this, unless the call has a root.
   */
  private static final int MAX_PACKET_DATA_BYTES = 512 << 10;

  private static final int MIN_TILE_WORDS =
      GridSizer.MIN_THREADS_PER_RANK * KernelLimits.PACKETS_PER_THREAD;

  private static final int SLOW_LINK_DIVISOR = 8;

  /** Small tiles let some blocks write while others read, which keeps both directions busy. */
  private static final int SLOW_LINK_TILE = 32 << 10;

  /** Slices and tiles are multiples of what a warp loads with one instruction. */
  private static final int ALIGNMENT = 512;

  /** Fills in the plan of a call whose shorter buffer has some bytes. */
  public void plan(CallKind kind, long bytes, int root, DirectPlan plan) {
    int ranks = grid.ranks();
    int divisor = hasSlowLinks ? SLOW_LINK_DIVISOR : 1;
    long maxPiece =
        Math.min(
            (long) layout.channels() * layout.roundPackets() * PACKET_DATA_BYTES,
            MAX_PACKET_DATA_BYTES / divisor / ranks / (ranks > 4 && !kind.hasRoot() ? 2 : 1));
    boolean prefersSlices =
        bytes > maxPiece || bytes * (ranks - 1) * (ranks - 2) > SECOND_ROUND_BYTES / divisor;
    describe(kind, bytes, root, prefersSlices, plan);
    if (plan.pieceBytes > maxPiece) {
      long maxStaged = (long) layout.channels() * MAX_ONE_ROUND_STAGED_BYTES / divisor;
      if (kind == CallKind.ALL_REDUCE && bytes <= maxStaged / Math.max(1, ranks - 1)) {
        describe(kind, bytes, root, false, plan);
        plan.sharesBuffer = true; // Otherwise a rank would overwrite what peers read in place.
      }
      cutIntoTiles(plan, layout.channels());
      return;
    }
    int words = (int) Math.max(1, Math.ceilDiv(plan.pieceBytes, PACKET_DATA_BYTES));
    int preferred =
        Math.clamp(
            Integer.highestOneBit(PACKETS_PER_BLOCK / ranks),
            MIN_TILE_WORDS,
            layout.roundPackets());
    int wanted = Math.max(Math.min(words, preferred), Math.ceilDiv(words, layout.channels()));
    int tileWords = (wanted + MIN_TILE_WORDS - 1) & -MIN_TILE_WORDS;
    plan.isLowLatency = true;
    plan.tileBytes = (long) tileWords * PACKET_DATA_BYTES;
    plan.tileReciprocal = (int) ((1L << Integer.SIZE) / tileWords + 1);
    plan.channels = Math.ceilDiv(words, tileWords);
  }

  /** Fills in the plan for one kernel that does the zero-copy work of all ranks. */
  public void planFused(CallKind kind, long bytes, int root, DirectPlan plan) {
    describe(kind, bytes, root, true, plan);
    cutIntoTiles(plan, grid.blocksWithoutWaits());
  }

  /**
   * Returns the first channel of the call with this signature. Reversing the bits of the call's
   * number spreads consecutive calls evenly, so the calls of a group run side by side, however each
   * rank has grouped them.
   */
  public int firstChannel(long signature) {
    int position = Integer.reverse((int) CallSignature.number(signature)) >>> 26;
    return position * layout.channels() / MAX_CHANNELS;
  }

  private void describe(
      CallKind kind, long bytes, int root, boolean prefersSlices, DirectPlan plan) {
    int ranks = grid.ranks();
    plan.kind = kind;
    plan.bytes = bytes;
    plan.root = root;
    int all = -1 >>> (Integer.SIZE - ranks);
    plan.sources = kind.usesSendBuffer(false) ? all : kind.usesSendBuffer(true) ? 1 << root : 0;
    plan.targets = kind.usesRecvBuffer(false) ? all : kind.usesRecvBuffer(true) ? 1 << root : 0;
    plan.gathers = kind.gathers();
    plan.hasTwoRounds =
        prefersSlices
            && (kind == CallKind.ALL_REDUCE || (kind.hasRoot() && !kind.hasParts() && ranks > 2));
    plan.sharesBuffer = plan.hasTwoRounds;
    boolean isRootIdle = plan.hasTwoRounds && kind.hasRoot();
    plan.idleRank = isRootIdle ? root : MAX_RANKS;
    plan.workers = !plan.hasTwoRounds ? plan.targets : isRootIdle ? all & ~(1 << root) : all;
    plan.pieceBytes = plan.hasTwoRounds ? evenly(bytes, Integer.bitCount(plan.workers)) : bytes;
    plan.sendStride = plan.hasTwoRounds || kind.scatters() ? plan.pieceBytes : 0;
    plan.recvStride = plan.hasTwoRounds || kind.gathers() ? plan.pieceBytes : 0;
  }

  /** Gives all channels equally many tiles, each of which fits in a staging slot. */
  private void cutIntoTiles(DirectPlan plan, int maxChannels) {
    int channels = grid.blocksFor(plan.pieceBytes * grid.ranks(), maxChannels);
    long maxTile = Math.min(layout.stagingBytes(), hasSlowLinks ? SLOW_LINK_TILE : Long.MAX_VALUE);
    long tilesPerChannel = Math.ceilDiv(plan.pieceBytes, channels * maxTile);
    plan.isLowLatency = false;
    plan.tileBytes = evenly(plan.pieceBytes, channels * Math.max(1, tilesPerChannel));
    plan.channels = Math.clamp(Math.ceilDiv(plan.pieceBytes, plan.tileBytes), 1, channels);
  }

  private static long evenly(long bytes, long pieces) {
    return (Math.max(1, Math.ceilDiv(bytes, pieces)) + ALIGNMENT - 1) & -ALIGNMENT;
  }
}
