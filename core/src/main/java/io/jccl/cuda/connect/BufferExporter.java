package io.jccl.cuda.connect;

import static io.jccl.cuda.connect.ExportedAllocation.ExportState.MAPPED;
import static io.jccl.cuda.connect.ExportedAllocation.ExportState.OFFERED;
import static io.jccl.cuda.connect.ExportedAllocation.ExportState.RETIRING;
import static io.jccl.cuda.connect.ExportedAllocation.ExportState.UNEXPOSED;
import static io.jccl.cuda.connect.ExportedAllocation.ExportState.UNUSABLE;
import static io.jccl.cuda.connect.ExportedAllocation.ExportState.WANTED;

import io.jccl.JcclException;
import io.jccl.cuda.abi.BufferHandle;
import io.jccl.cuda.connect.IpcMessageRouter.IpcTopic;
import io.jccl.cuda.driver.GpuContext;
import io.jccl.peers.LocalMessage;
import io.jccl.peers.LocalPeers;
import io.jccl.settings.LogSubsystem;
import io.jccl.trace.Log;
import io.jccl.wait.MonotonicClock;
import java.util.Arrays;
import java.util.Iterator;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Offers one rank's allocations to its local peers, and withdraws them. Only the {@link
 * IpcRegistry}'s thread uses it.
 *
 * <p>A peer's mapping keeps memory alive after the user has freed it. So freed allocations are
 * withdrawn at the next scan, and the user's allocations stay exposed only while they are in use
 * and while they take a small part of the free memory. An entry is withdrawn only after all calls
 * that may have its handle have succeeded, which they do only once all peers are done with it.
 */
final class BufferExporter {
  /** The GPU must have this many times more memory free than is exposed without being pinned. */
  private static final int FREE_MEMORY_FACTOR = 8;

  private static final long FREE_MEMORY_PERIOD_NANOS = 100_000_000;
  private static final long IDLE_NANOS = 60_000_000_000L;
  private static final long RETRY_NANOS = 5_000_000_000L;

  private final GpuContext device;
  private final LocalPeers localPeers;
  private final Log log;
  private final MappingTable table;
  private final Map<Long, ExportedAllocation> allocations;
  private final @Nullable ExportedAllocation[] entries =
      new ExportedAllocation[BufferHandle.ENTRIES];
  private final KernelActivity activity;
  private long offers;
  private long unpinnedBytes;
  private long freeBytes;
  private long freeBytesNanos = MonotonicClock.nanoTime();

  BufferExporter(
      GpuInitContext context,
      MappingTable table,
      Map<Long, ExportedAllocation> allocations,
      KernelActivity activity) {
    this.table = table;
    this.allocations = allocations;
    this.activity = activity;
    device = context.gpu();
    localPeers = context.peers().localPeers();
    log = context.log();
    freeBytes = device.memory().freeBytes(); // A first query is slow, so init makes it.
  }

  /** Moves each allocation on to its next state, if that is due. */
  void scan() {
    long now = MonotonicClock.nanoTime();
    unpinnedBytes = 0;
    for (Iterator<ExportedAllocation> all = allocations.values().iterator(); all.hasNext(); ) {
      ExportedAllocation each = all.next();
      if (each.isUsed) {
        each.isUsed = false;
        each.lastUseNanos = now;
      }
      ExportedAllocation.ExportState state = each.state; // A pin may change it meanwhile.
      if (state == OFFERED || state == MAPPED) {
        keepOrRetire(each, now);
      } else if (state == RETIRING) {
        withdrawIfCallsHaveEnded(each);
      } else if (each.entry == 0 && state != WANTED && now - each.lastUseNanos > IDLE_NANOS) {
        all.remove();
      } else if (each.entry != 0 && each.pins.get() == 0) {
        entries[each.entry] = null;
        each.entry = 0;
      }
    }
    for (ExportedAllocation each : allocations.values()) {
      if (each.state == WANTED) {
        offer(each, now);
      }
    }
  }

  /** Lets the peers of a rank that is closing unmap its memory, even if they stay open. */
  void retireAll() {
    try {
      for (ExportedAllocation each : allocations.values()) {
        if (!activity.mayRun()
            && (each.state == OFFERED || each.state == MAPPED || each.state == RETIRING)) {
          each.state = RETIRING;
          retire(each, each.notBeforeNanos);
        }
      }
    } catch (JcclException e) {
      // The GPU has failed, and so will the peers, which then unmap everything.
    }
  }

  private void keepOrRetire(ExportedAllocation allocation, long now) {
    if (allocation.isFreed()) {
      allocation.state = RETIRING;
      // A graph that still has the handle now stages.
      table.clear(localPeers.localRank(), allocation.entry);
      retire(allocation, now);
    } else if ((now - allocation.lastUseNanos > IDLE_NANOS || !fits(allocation, now))
        && allocation.retireUnlessPinned()) {
      retire(allocation, now + RETRY_NANOS);
    }
  }

  /** Counts an allocation against the limit, if it fits. */
  private boolean fits(ExportedAllocation allocation, long now) {
    if (allocation.own != null || allocation.pins.get() > 0) {
      return true;
    }
    if (now - freeBytesNanos >= FREE_MEMORY_PERIOD_NANOS) {
      freeBytes = device.memory().freeBytes();
      freeBytesNanos = now;
    }
    boolean fits = (unpinnedBytes + allocation.bytes) * FREE_MEMORY_FACTOR <= freeBytes;
    unpinnedBytes += fits ? allocation.bytes : 0;
    return fits;
  }

  private void retire(ExportedAllocation allocation, long notBeforeNanos) {
    allocation.notBeforeNanos = notBeforeNanos;
    allocation.haveCallsEnded = activity.whenCallsHaveSucceeded();
    withdrawIfCallsHaveEnded(allocation);
  }

  private void withdrawIfCallsHaveEnded(ExportedAllocation allocation) {
    if (allocation.haveCallsEnded.getAsBoolean() && allocation.confirmRetiring()) {
      withdraw(allocation);
      logChange("peers no longer use ", allocation, "");
    }
  }

  /** No kernel may be reading the rank's own entry, since its blocks must all choose alike. */
  private void withdraw(ExportedAllocation allocation) {
    table.clear(localPeers.localRank(), allocation.entry);
    sendToAll(IpcTopic.WITHDRAWAL.message(null, allocation.entry, allocation.offerId));
    allocation.state = allocation.isFreed() ? UNUSABLE : UNEXPOSED;
  }

  private void offer(ExportedAllocation allocation, long now) {
    int entry =
        allocation.entry != 0
            ? allocation.entry
            : Arrays.asList(entries).subList(1, entries.length).indexOf(null) + 1;
    if (entry == 0 || !fits(allocation, now)) {
      allocation.notBeforeNanos = now + RETRY_NANOS;
      allocation.state = UNEXPOSED;
      logStaging(
          allocation, entry == 0 ? "too many allocations are exposed" : "little memory is free");
      return;
    }
    try {
      BufferOffer offer = BufferOffer.of(device, allocation, entry, ++offers);
      // The handle would be another allocation's if the address had been reused meanwhile.
      if (allocation.isFreed()) {
        offer.message().close();
        allocation.state = UNUSABLE;
        return;
      }
      entries[entry] = allocation;
      allocation.entry = entry;
      allocation.offerId = offer.id();
      allocation.acceptances = 0;
      allocation.state = OFFERED;
      sendToAll(offer.message());
    } catch (JcclException e) {
      logStaging(allocation, "they cannot be exported: " + e.getMessage());
      allocation.state = UNUSABLE;
    }
  }

  /** Takes a peer's answer to an offer. */
  void onAnswer(int entry, long offerId, boolean isAccepted) {
    ExportedAllocation allocation = entries[entry];
    if (allocation == null || allocation.offerId != offerId || allocation.state != OFFERED) {
      return;
    }
    if (!isAccepted) {
      allocation.notBeforeNanos = MonotonicClock.nanoTime() + RETRY_NANOS;
      withdraw(allocation);
      logStaging(allocation, "a peer cannot map them");
    } else if (++allocation.acceptances == localPeers.size() - 1) {
      table.set(localPeers.localRank(), entry, allocation.start, () -> startHandingOut(allocation));
    }
  }

  /** Follows the upload of the rank's own entry, which must not change under a kernel. */
  private void startHandingOut(ExportedAllocation allocation) {
    allocation.hasOutlastedWait = false;
    allocation.state = MAPPED;
    logChange("peers use ", allocation, " in place");
  }

  private void logStaging(ExportedAllocation allocation, String reason) {
    if (!allocation.hasLoggedStaging) {
      allocation.hasLoggedStaging = true;
      logChange("", allocation, " stay staged, since " + reason);
    }
  }

  private void logChange(String before, ExportedAllocation allocation, String after) {
    if (log.isAnyEnabled() && allocation.start != table.region.address) {
      log.initInfo(
          LogSubsystem.P2P,
          "%sthe %d bytes at 0x%x%s".formatted(before, allocation.bytes, allocation.start, after));
    }
  }

  private void sendToAll(LocalMessage message) {
    try (message) {
      for (int localRank = 0; localRank < localPeers.size(); localRank++) {
        if (localRank != localPeers.localRank()) {
          localPeers.send(localRank, message);
        }
      }
    }
  }
}
