package io.jccl.cuda.connect;

import io.jccl.cuda.driver.AllocationQuery;
import io.jccl.cuda.driver.AllocationQuery.AllocationInfo;
import io.jccl.cuda.driver.ExportableAllocation;
import io.jccl.memory.Allocation;
import io.jccl.wait.MonotonicClock;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;

/**
 * One allocation in which a rank has had a buffer, and how far its local peers are from reaching
 * it. The {@link BufferExporter}'s thread makes all changes of state from {@code WANTED} on, except
 * that a pin can stop it from retiring.
 */
final class ExportedAllocation {
  enum ExportState {
    /** It has been used too little, or was withdrawn. */
    UNEXPOSED,
    WANTED,
    OFFERED,
    MAPPED,
    /** Calls get no handle any more, but earlier calls may still have one. */
    RETIRING,
    /** It has been freed, or cannot be exported. */
    UNUSABLE
  }

  /** CUDA's id of the allocation. */
  final long id;

  final long start;
  final long bytes;

  /** The memory, if jccl has allocated it. Otherwise it is the user's, from {@code cudaMalloc}. */
  final @Nullable ExportableAllocation own;

  /** How many graphs and registrations keep it exposed. */
  final AtomicInteger pins = new AtomicInteger();

  volatile ExportState state = ExportState.UNEXPOSED;

  /**
   * Its entry in the table of mappings, or 0. It is set before the state becomes {@code MAPPED}.
   */
  int entry;

  /** Whether a call has used it since the exporter last looked. */
  volatile boolean isUsed;

  /** No offer is made before this time, after a refusal or while memory is short. */
  volatile long notBeforeNanos = MonotonicClock.nanoTime();

  /** Whether a capture or a registration has waited in vain for the peers. */
  volatile boolean hasOutlastedWait;

  // Only the rank's calling thread uses these: the group of calls that first used it, or -1, and
  // what staging has cost so far.
  long firstGroup = -1;
  long stagedBytes;

  /** Whether it is retiring, and all peers still have it mapped. Guarded by this. */
  private boolean mayStopRetiring;

  // Only the exporter's thread uses these.
  long offerId;
  int acceptances;
  boolean hasLoggedStaging;
  long lastUseNanos = notBeforeNanos;
  BooleanSupplier haveCallsEnded = () -> true;

  ExportedAllocation(long id, long address, boolean allowsLegacy) {
    this.id = id;
    AllocationInfo info = AllocationQuery.forThisThread().describe(address);
    own = ExportableAllocation.containing(address, 1);
    start = own != null ? own.region().address : info.start();
    bytes = own != null ? own.region().bytes : info.bytes();
    if (own == null && !(allowsLegacy && info.isFromMalloc())) {
      state = ExportState.UNUSABLE;
    }
  }

  boolean contains(long address, long length) {
    return address >= start && address + length <= start + bytes;
  }

  /** Whether the exporter has no change of state in progress. */
  boolean isSettled() {
    return switch (state) {
      case UNEXPOSED, MAPPED, UNUSABLE -> true;
      case WANTED, OFFERED, RETIRING -> false;
    };
  }

  boolean isFreed() {
    return own != null
        ? own.region().isClosed()
        : AllocationQuery.forThisThread().idOf(start) != id;
  }

  /** Asks for the allocation to be offered, if it is unexposed. Returns whether it was. */
  synchronized boolean want() {
    if (state != ExportState.UNEXPOSED || MonotonicClock.nanoTime() - notBeforeNanos < 0) {
      return false;
    }
    state = ExportState.WANTED;
    return true;
  }

  /** Like {@link #want}, even if an earlier offer has just failed. */
  synchronized boolean wantNow() {
    notBeforeNanos = MonotonicClock.nanoTime();
    return want();
  }

  /** Keeps the allocation exposed, and its entry from being reused, until the result is closed. */
  synchronized Allocation pin() {
    if (mayStopRetiring) {
      mayStopRetiring = false;
      state = ExportState.MAPPED;
    }
    pins.incrementAndGet();
    return new Allocation() {
      @Override
      protected void free() {
        pins.decrementAndGet();
      }
    };
  }

  /** Stops handing out handles, unless the allocation is pinned. Returns whether it has. */
  synchronized boolean retireUnlessPinned() {
    boolean isUnpinned = pins.get() == 0;
    if (isUnpinned) {
      mayStopRetiring = state == ExportState.MAPPED;
      state = ExportState.RETIRING;
    }
    return isUnpinned;
  }

  /** Returns whether the allocation is still retiring. From then on, a pin does not stop that. */
  synchronized boolean confirmRetiring() {
    mayStopRetiring = false;
    return state == ExportState.RETIRING;
  }
}
