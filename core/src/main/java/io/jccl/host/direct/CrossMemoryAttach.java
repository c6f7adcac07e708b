package io.jccl.host.direct;

import static io.jccl.peers.LocalPeers.NO_TICKET;

import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.host.HostContext;
import io.jccl.memory.HostBuffer;
import io.jccl.os.HostInfo;
import io.jccl.os.ProcessMemory;
import io.jccl.peers.LocalPeers;
import io.jccl.trace.Log;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * Loans of ordinary native memory between two processes: the lender posts an address, and the
 * kernel copies from there, which saves the copy into a stage. The ticket is minus the lender's
 * pid. Among more ranks a stage has several readers, and such loans have not been shown to gain.
 *
 * <p>The kernel may refuse any read. So a call with such loans has a round of <i>receipts</i>
 * before its closing round. If one says that a read failed, both ranks repeat the call with stages,
 * and keep to stages from then on.
 */
final class CrossMemoryAttach {
  /** Below this, stages take as little as half the time on cores that share a cache. */
  private static final long LEAST_BYTES = 128 << 10;

  /** Negative like a loan's ticket, so that nobody waits for shared memory to go with it. */
  private static final long READ_FAILED = -1;

  private final LocalPeers localPeers;
  private final RoundBuffers roundBuffers;
  private final Log log;
  private final int peer;
  private @Nullable ProcessMemory kernel;
  private boolean usable;

  // Of the current call.
  private boolean anyOut;
  private boolean readFailed;
  private @Nullable MemorySegment lent;

  CrossMemoryAttach(HostContext context, RoundBuffers roundBuffers) {
    this.roundBuffers = roundBuffers;
    localPeers = context.peers().localPeers();
    log = context.log();
    peer = 1 - localPeers.seat();
    usable =
        context.lends()
            && HostInfo.IS_LINUX
            && localPeers.size() == 2
            && localPeers.pid(peer) != HostInfo.PID;
  }

  /** Whether a ticket is for such a loan; or, of several tickets or-ed together, whether any is. */
  static boolean isByAddress(long ticket) {
    return ticket < 0;
  }

  /** A ticket for the call's input, which is read in parts of so many bytes; or none. */
  long lend(Call call, HostBuffer data, long partBytes) {
    if (!usable || !pays(call, partBytes) || !data.memory().isNative()) {
      return NO_TICKET;
    }
    // The kernel cannot copy into an array, and the peer's output is probably like this rank's.
    if (call.recv instanceof HostBuffer recv && !recv.memory().isNative()) {
      return NO_TICKET;
    }
    anyOut = true;
    lent = data.memory();
    return -HostInfo.PID;
  }

  /** Only where both ranks read: a root has nothing else to do, so its stages come free. */
  private static boolean pays(Call call, long partBytes) {
    return partBytes >= LEAST_BYTES
        && (call.kind == CallKind.ALL_TO_ALL || call.kind == CallKind.ALL_GATHER);
  }

  /** Notes the peers' tickets of a round, or-ed together. */
  void note(long tickets) {
    anyOut |= isByAddress(tickets);
  }

  /** Whether the call needs a round of receipts. Both ranks get the same answer. */
  boolean areOut() {
    return anyOut;
  }

  /** Reads from what the peer has lent. If that fails, the {@link #receipt} says so. */
  void read(long address, MemorySegment to, long into, long bytes) {
    if (kernel == null) {
      kernel = new ProcessMemory();
    }
    // Only if the socket and the peer itself name the same process; in a sandbox they may not.
    long pid = localPeers.pid(peer);
    boolean mayTry = usable && !readFailed && roundBuffers.ticket(peer) == -pid && to.isNative();
    readFailed = !(mayTry && kernel.read(pid, address, to, into, bytes));
  }

  /** What this rank posts for a ticket in a round without data. */
  long receipt() {
    return readFailed ? READ_FAILED : NO_TICKET;
  }

  /** Ends the loans, once both receipts are in. Returns whether all was read. */
  boolean settle() {
    // Before the closing round, so that no peer succeeds with what it read from freed memory.
    if (lent != null && !lent.scope().isAlive()) {
      throw new IllegalStateException("Already closed");
    }
    boolean allRead = !readFailed && roundBuffers.ticket(peer) != READ_FAILED;
    if (readFailed) {
      log.info(
          "cannot read rank " + localPeers.rankAt(peer) + " with process_vm_readv; using stages");
    }
    usable &= allRead;
    anyOut = false;
    readFailed = false;
    lent = null;
    return allRead;
  }
}
