package io.jccl.host.direct;

import static io.jccl.peers.LocalPeers.NO_HANDLE;

import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.host.HostContext;
import io.jccl.memory.HostBuffer;
import io.jccl.os.HostInfo;
import io.jccl.os.NativeCopy;
import io.jccl.peers.LocalPeers;
import io.jccl.trace.Log;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * Lets processes read each other's ordinary native memory through Linux's cross-memory attach
 * ({@code process_vm_readv}). The owner posts an address and the kernel copies from there, which
 * saves the copy into a staging buffer. The handle is the owner's pid, negated.
 *
 * <p>The kernel may refuse any read, so a call that uses this class has a round of acknowledgements
 * before its closing round. If one of them reports a failed read, all ranks repeat the call with
 * staging buffers, and use staging buffers from then on.
 */
final class CrossMemoryAttach {
  /** The size of a read that repays its system call. */
  private static final long MIN_PART_BYTES = 32 << 10;

  /**
   * Below this size of all parts, staging stays in the cache and takes as little as half the time.
   */
  private static final long MIN_TOTAL_BYTES = 256 << 10;

  /** Negative like a by-address handle, so that no peer waits for shared memory to map. */
  private static final long READ_FAILED = -1;

  private final LocalPeers localPeers;
  private final RoundBuffers roundBuffers;
  private final Log log;
  private @Nullable NativeCopy nativeCopy;
  private boolean usable;

  // The state of the current call.
  private boolean anyExposed;
  private boolean readFailed;
  private @Nullable MemorySegment exposed;

  CrossMemoryAttach(HostContext context, RoundBuffers roundBuffers) {
    this.roundBuffers = roundBuffers;
    localPeers = context.peers().localPeers();
    log = context.log();
    usable = context.allowsZeroCopy() && HostInfo.IS_LINUX && hasOtherProcess(localPeers);
  }

  private static boolean hasOtherProcess(LocalPeers localPeers) {
    for (int peer = 0; peer < localPeers.size(); peer++) {
      if (localPeers.pid(peer) != HostInfo.PID) {
        return true;
      }
    }
    return false;
  }

  /**
   * Whether a handle exposes memory by address. For several handles or-ed together, whether any of
   * them does.
   */
  static boolean isByAddress(long handle) {
    return handle < 0;
  }

  /**
   * Exposes the call's input, which each peer reads in parts of {@code partBytes}. Returns the
   * handle, or {@code NO_HANDLE} if the input is not exposed.
   */
  long expose(Call call, HostBuffer data, long partBytes) {
    if (!usable || !isWorthwhile(call, partBytes) || !data.memory().isNative()) {
      return NO_HANDLE;
    }
    // The kernel cannot copy into a Java array. If this rank's output is one, the peers' probably
    // are too.
    if (call.recv instanceof HostBuffer recv && !recv.memory().isNative()) {
      return NO_HANDLE;
    }
    anyExposed = true;
    exposed = data.memory();
    return -HostInfo.PID;
  }

  /**
   * Cross-memory attach only gains where all ranks read, and each byte has one reader. A root has
   * nothing else to do, so staging costs it no time.
   */
  private boolean isWorthwhile(Call call, long partBytes) {
    return partBytes >= Math.max(MIN_PART_BYTES, MIN_TOTAL_BYTES / localPeers.size())
        && (call.kind == CallKind.ALL_TO_ALL
            || (call.kind == CallKind.ALL_GATHER && localPeers.size() == 2));
  }

  /** Records the peers' handles of a round, or-ed together. */
  void recordHandles(long handles) {
    anyExposed |= isByAddress(handles);
  }

  /** Whether the call needs a round of acknowledgements. All ranks get the same answer. */
  boolean needsAck() {
    return anyExposed;
  }

  /** Reads from a peer's exposed memory. The {@link #ack} reports a failure. */
  void read(int peer, long address, MemorySegment to, long toOffset, long bytes) {
    if (nativeCopy == null) {
      nativeCopy = new NativeCopy();
    }
    // Read only if the control socket and the peer's handle give the same pid. In a sandbox they
    // may differ.
    long pid = localPeers.pid(peer);
    boolean mayTry = usable && roundBuffers.handle(peer) == -pid && to.isNative();
    if (!readFailed && !(mayTry && nativeCopy.read(pid, address, to, toOffset, bytes))) {
      readFailed = true;
      log.info(
          "cannot read rank "
              + localPeers.rankAt(peer)
              + (to.isNative() ? "" : " into an array")
              + " with process_vm_readv; using staging buffers");
    }
  }

  /** Returns the acknowledgement, which this rank posts as its handle in a round without data. */
  long ack() {
    return readFailed ? READ_FAILED : NO_HANDLE;
  }

  /**
   * Releases the exposed memory once all acknowledgements have arrived. Returns whether every read
   * succeeded.
   */
  boolean release() {
    // Check before the closing round, so that no peer can succeed with data that it read from
    // freed memory.
    if (exposed != null && !exposed.scope().isAlive()) {
      throw new IllegalStateException("Already closed");
    }
    boolean allRead = !readFailed;
    for (int peer = 0; peer < localPeers.size(); peer++) {
      allRead &= peer == localPeers.localRank() || roundBuffers.handle(peer) != READ_FAILED;
    }
    usable &= allRead;
    anyExposed = false;
    readFailed = false;
    exposed = null;
    return allRead;
  }
}
