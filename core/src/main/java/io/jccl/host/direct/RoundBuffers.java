package io.jccl.host.direct;

import io.jccl.call.Call;
import io.jccl.call.CallSignature;
import io.jccl.call.ReduceOpKind;
import io.jccl.os.RawMemory;
import io.jccl.peers.LocalPeers;
import io.jccl.wait.WakeupSignal;

/**
 * Holds the headers and staging buffers through which direct collectives synchronize. In each
 * round, every rank posts a header, and perhaps some data, in its own shared workspace, and then
 * waits for the headers of all other ranks.
 *
 * <p>Rounds alternate between two slots. A rank that has seen every header of this round knows that
 * all peers have finished reading the previous round, so its other slot is free without an
 * acknowledgement. The round number is written last, with a release store.
 */
public final class RoundBuffers {
  private static final int ROUND = 0;
  private static final int SIGNATURE = 8;
  private static final int COUNT = 16;
  private static final int HANDLE = 24;
  private static final int OFFSET = 32;
  private static final int SCALAR = 40;
  private static final int STAGING = 64;

  /**
   * Data up to this size replaces the offset and the scalar in the header, and so arrives in the
   * same cache line as the round number.
   */
  private static final int INLINE_BYTES = STAGING - OFFSET;

  /** Keeps the two slots' headers apart, even for a prefetcher that fetches lines in pairs. */
  private static final int SLOT_OVERHEAD = 128;

  /** The offset of the two slots' fusion offers from the end of the slots. */
  private static final int FUSION_OFFERS = 64;

  final PairBuffers pairBuffers;
  private final LocalPeers localPeers;
  private final int localRank;
  private final long[] workspaces;
  private final WakeupSignal[] wakeups;
  private final long slotBytes;

  /**
   * The address at which inline data is kept until the header is posted. No peer reads that cache
   * line.
   */
  private final long inlineDraft;

  private long round;

  /** The offset of this round's slot in every workspace. */
  private long slotOffset;

  /** All local ranks below this one have posted their header for this round. */
  private int arrived;

  RoundBuffers(LocalPeers localPeers) {
    this.localPeers = localPeers;
    localRank = localPeers.localRank();
    workspaces = new long[localPeers.size()];
    wakeups = new WakeupSignal[localPeers.size()];
    for (int peer = 0; peer < workspaces.length; peer++) {
      workspaces[peer] = localPeers.sharedState(peer).workspace();
      wakeups[peer] = localPeers.sharedState(peer).wakeup();
    }
    slotBytes = SLOT_OVERHEAD + stagingBytes(workspaces.length);
    inlineDraft = workspaces[localRank] + 2 * slotBytes;
    pairBuffers = new PairBuffers(localPeers, 2 * slotBytes + SLOT_OVERHEAD);
  }

  /** Returns the size of each rank's workspace. */
  public static long workspaceBytes(int size) {
    return 2 * (SLOT_OVERHEAD + stagingBytes(size))
        + SLOT_OVERHEAD
        + PairBuffers.workspaceBytes(size);
  }

  /**
   * Returns how much a rank stages in one round: little enough to stay in the cache, but with a
   * useful share for each reader.
   */
  static long stagingBytes(int size) {
    return Math.clamp(size * (32L << 10), 256 << 10, 1 << 20);
  }

  /** Moves on to the next round, without posting its header. */
  void advance() {
    round++;
    slotOffset = slotBytes - slotOffset;
    arrived = 0;
  }

  /** Returns which of the two slots this round uses. */
  int parity() {
    return (int) (round & 1);
  }

  /**
   * Returns the address at which this rank stages its data for this round, {@code bytes} in all.
   */
  long stagingAddress(Call call, long bytes) {
    return isInline(call, bytes) ? inlineDraft : workspaces[localRank] + slotOffset + STAGING;
  }

  /**
   * Like {@link #stagingAddress}, for the next round. That buffer is free once all ranks have
   * posted this round's header.
   */
  long nextStagingAddress(Call call, long bytes) {
    return isInline(call, bytes)
        ? inlineDraft
        : workspaces[localRank] + (slotBytes - slotOffset) + STAGING;
  }

  /** Returns the address of a peer's staged data. */
  long peerStagingAddress(int peer, Call call, long bytes) {
    return workspaces[peer] + slotOffset + (isInline(call, bytes) ? OFFSET : STAGING);
  }

  /** Whether a rank that stages this many bytes in all sends them in its header. */
  static boolean isInline(Call call, long bytes) {
    return bytes <= INLINE_BYTES && call.op != ReduceOpKind.PRE_MUL_SUM;
  }

  /**
   * Posts this round's header. If there is no handle, any data must already be staged.
   *
   * @param inlineBytes how much data goes in the header
   */
  void publish(Call call, long handle, long offset, long inlineBytes) {
    long first = inlineBytes > 0 ? RawMemory.get(inlineDraft) : offset;
    long second = Double.doubleToRawLongBits(call.scalar);
    long third = 0;
    long fourth = 0;
    if (inlineBytes > Long.BYTES) {
      second = RawMemory.get(inlineDraft + 8);
      third = RawMemory.get(inlineDraft + 16);
      fourth = RawMemory.get(inlineDraft + 24);
    }
    if (call.fusionOffer != Call.NO_OFFER) {
      RawMemory.set(fusionOfferOf(localRank), call.fusionOffer + round);
    }
    // Write the header in one burst: between any two stores, a polling peer could take the cache
    // line away.
    long header = workspaces[localRank] + slotOffset;
    RawMemory.set(header + SIGNATURE, call.signature);
    RawMemory.set(header + COUNT, call.count);
    RawMemory.set(header + HANDLE, handle);
    RawMemory.set(header + OFFSET, first);
    RawMemory.set(header + SCALAR, second);
    if (inlineBytes > Long.BYTES) {
      RawMemory.set(header + SCALAR + 8, third);
      RawMemory.set(header + SCALAR + 16, fourth);
    }
    RawMemory.setRelease(header + ROUND, round);
    allArrived(); // these loads overlap with the store; after the fence they would wait for it
    WakeupSignal.fence();
    // Only the last header lets any rank continue. Thanks to the fences, the rank that posted last
    // sees all the others, so it wakes them.
    if (allArrived()) {
      for (WakeupSignal wakeup : wakeups) {
        wakeup.signal();
      }
    }
  }

  boolean allArrived() {
    while (arrived < workspaces.length && hasArrived(arrived)) {
      arrived++;
    }
    return arrived == workspaces.length;
  }

  /**
   * Whether a rank has posted this round's header. This rank's own header is never read, since a
   * peer's read may have taken its cache line from this core.
   */
  boolean hasArrived(int peer) {
    return peer == localRank
        || RawMemory.getAcquire(workspaces[peer] + slotOffset + ROUND) >= round;
  }

  /**
   * Writes a dummy signature, which {@link #publish} overwrites, to the next round's header. Once
   * all ranks have posted this round's header, peers read only the round number there. The write
   * fetches the cache line back from the peer's core while this rank is still working, instead of
   * when it posts. This only gains where the data is inline, and has only been timed for two ranks.
   */
  void prefetchNextHeader(Call call, long bytes) {
    if (workspaces.length == 2 && isInline(call, bytes)) {
      RawMemory.set(workspaces[localRank] + (slotBytes - slotOffset) + SIGNATURE, 0);
    }
  }

  /** Throws unless all peers are in the same call. Returns their handles, or-ed together. */
  long verify(Call call) {
    long handles = 0;
    for (int peer = 0; peer < workspaces.length; peer++) {
      if (peer != localRank) {
        long header = workspaces[peer] + slotOffset;
        long signature = RawMemory.get(header + SIGNATURE);
        long count = RawMemory.get(header + COUNT);
        if (signature != call.signature || count != call.count) {
          throw CallSignature.mismatch(
              localPeers.rankAt(localRank),
              call.signature,
              call.count,
              localPeers.rankAt(peer),
              signature,
              count);
        }
        handles |= RawMemory.get(header + HANDLE);
        if (call.fusionOffer != Call.NO_OFFER) {
          call.compareOffer(RawMemory.get(fusionOfferOf(peer)) - round);
        }
      }
    }
    return handles;
  }

  /**
   * Returns the address of a rank's offer plus the round number. A rank with no offer writes
   * nothing, and what it wrote in an earlier round matches no offer of this one.
   */
  private long fusionOfferOf(int rank) {
    return workspaces[rank] + 2 * slotBytes + FUSION_OFFERS + parity() * (long) Long.BYTES;
  }

  long handle(int peer) {
    return RawMemory.get(workspaces[peer] + slotOffset + HANDLE);
  }

  long offset(int peer) {
    return RawMemory.get(workspaces[peer] + slotOffset + OFFSET);
  }

  double scalar(int peer) {
    return Double.longBitsToDouble(RawMemory.get(workspaces[peer] + slotOffset + SCALAR));
  }
}
