package io.jccl.host.direct;

import io.jccl.call.Call;
import io.jccl.call.CallSignature;
import io.jccl.call.ReduceOpKind;
import io.jccl.os.RawMemory;
import io.jccl.peers.LocalPeers;
import io.jccl.wait.WakeupSignal;

/**
 * The rounds of direct collectives. In each, every rank posts a header and perhaps some data in its
 * own workspace, and waits for all other ranks' posts.
 *
 * <p>Rounds use two slots in turn. A rank that has seen everyone's post for this round knows that
 * they have all finished reading the last one, so its other slot is free: no acknowledgement is
 * needed. The round number is a release store, and the last of a post.
 */
public final class RoundBuffers {
  private static final int ROUND = 0;
  private static final int SIGNATURE = 8;
  private static final int COUNT = 16;
  private static final int TICKET = 24;
  private static final int OFFSET = 32;
  private static final int SCALAR = 40;
  private static final int STAGE = 64;

  /** Data this short takes the place of offset and scalar, and arrives in the flag's cache line. */
  private static final int INLINE_BYTES = STAGE - OFFSET;

  /** Keeps the two slots' headers apart, even for a prefetcher that fetches lines in pairs. */
  private static final int SLOT_OVERHEAD = 128;

  private final LocalPeers localPeers;
  private final int rank;
  private final long[] workspaces;
  private final WakeupSignal[] wakeups;
  private final long slotBytes;

  /** Where inline data waits for its header, in a line that no peer reads. */
  private final long draft;

  private long round;

  /** The offset of this round's slot in every workspace. */
  private long slot;

  /** The ranks below this one have posted this round. */
  private int arrived;

  RoundBuffers(LocalPeers localPeers) {
    this.localPeers = localPeers;
    rank = localPeers.seat();
    workspaces = new long[localPeers.size()];
    wakeups = new WakeupSignal[localPeers.size()];
    for (int peer = 0; peer < workspaces.length; peer++) {
      workspaces[peer] = localPeers.sharedState(peer).workspace();
      wakeups[peer] = localPeers.sharedState(peer).wakeup();
    }
    slotBytes = SLOT_OVERHEAD + stageBytes(workspaces.length);
    draft = workspaces[rank] + 2 * slotBytes;
  }

  /** The size of each rank's workspace. */
  public static long workspaceBytes(int size) {
    return 2 * (SLOT_OVERHEAD + stageBytes(size)) + SLOT_OVERHEAD;
  }

  /** How much data a post can hold: little enough to stay in cache, and a share for each reader. */
  static long stageBytes(int size) {
    return Math.clamp(size * (32L << 10), 256 << 10, 1 << 20);
  }

  /** Moves on to the next round, which is yet to be posted. */
  void advance() {
    round++;
    slot = slotBytes - slot;
    arrived = 0;
  }

  /** Which of the two slots this round uses. */
  int parity() {
    return (int) (round & 1);
  }

  /** Where this rank puts the data that it stages for this round, {@code bytes} in all. */
  long outbox(Call call, long bytes) {
    return isInline(call, bytes) ? draft : workspaces[rank] + slot + STAGE;
  }

  /** Like {@link #outbox}, for the next round. Free once all have posted this round. */
  long nextOutbox(Call call, long bytes) {
    return isInline(call, bytes) ? draft : workspaces[rank] + (slotBytes - slot) + STAGE;
  }

  /** Where a peer's staged data lies. */
  long staged(int peer, Call call, long bytes) {
    return workspaces[peer] + slot + (isInline(call, bytes) ? OFFSET : STAGE);
  }

  private static boolean isInline(Call call, long bytes) {
    return bytes <= INLINE_BYTES && call.op != ReduceOpKind.PRE_MUL_SUM;
  }

  /** Posts this round. Without a ticket, any data is already in the {@link #outbox}. */
  void publish(Call call, long ticket, long offset) {
    long first = ticket != LocalPeers.NO_TICKET ? offset : RawMemory.get(draft);
    long second =
        call.op == ReduceOpKind.PRE_MUL_SUM
            ? Double.doubleToRawLongBits(call.scalar)
            : RawMemory.get(draft + 8);
    long third = RawMemory.get(draft + 16);
    long fourth = RawMemory.get(draft + 24);
    // In one burst: between any two stores, a peer that is polling could take the line away.
    long header = workspaces[rank] + slot;
    RawMemory.set(header + SIGNATURE, call.signature);
    RawMemory.set(header + COUNT, call.count);
    RawMemory.set(header + TICKET, ticket);
    RawMemory.set(header + OFFSET, first);
    RawMemory.set(header + SCALAR, second);
    RawMemory.set(header + SCALAR + 8, third);
    RawMemory.set(header + SCALAR + 16, fourth);
    RawMemory.setRelease(header + ROUND, round);
    allArrived(); // these loads travel while the store does; after the fence they would follow it
    WakeupSignal.fence();
    // Only the last post lets anyone go on, and after the fences, whoever was last can tell.
    if (allArrived()) {
      for (WakeupSignal wakeup : wakeups) {
        wakeup.ring();
      }
    }
  }

  boolean allArrived() {
    while (arrived < workspaces.length && hasArrived(arrived)) {
      arrived++;
    }
    return arrived == workspaces.length;
  }

  /** Never reads this rank's own line, which a peer's read may have taken from this core. */
  boolean hasArrived(int peer) {
    return peer == rank || RawMemory.getAcquire(workspaces[peer] + slot + ROUND) >= round;
  }

  /**
   * Writes a dummy signature, which {@link #publish} overwrites, to the next round's header. Once
   * all have posted this round, peers read only the round number there. The cache line then comes
   * back from the peer's core while this rank is still working, and not when it posts. That only
   * pays where the data is in the same line, and has only been timed for two ranks.
   */
  void prefetchNextHeader(Call call, long bytes) {
    if (workspaces.length == 2 && isInline(call, bytes)) {
      RawMemory.set(workspaces[rank] + (slotBytes - slot) + SIGNATURE, 0);
    }
  }

  /** Throws unless all peers are in the same call. Returns their tickets, or-ed together. */
  long verify(Call call) {
    long tickets = 0;
    for (int peer = 0; peer < workspaces.length; peer++) {
      if (peer != rank) {
        long header = workspaces[peer] + slot;
        long signature = RawMemory.get(header + SIGNATURE);
        long count = RawMemory.get(header + COUNT);
        if (signature != call.signature || count != call.count) {
          throw CallSignature.mismatch(
              localPeers.rankAt(rank),
              call.signature,
              call.count,
              localPeers.rankAt(peer),
              signature,
              count);
        }
        tickets |= RawMemory.get(header + TICKET);
      }
    }
    return tickets;
  }

  long ticket(int peer) {
    return RawMemory.get(workspaces[peer] + slot + TICKET);
  }

  long offset(int peer) {
    return RawMemory.get(workspaces[peer] + slot + OFFSET);
  }

  double scalar(int peer) {
    return Double.longBitsToDouble(RawMemory.get(workspaces[peer] + slot + SCALAR));
  }
}
