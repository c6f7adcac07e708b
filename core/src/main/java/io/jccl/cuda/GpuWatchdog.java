package io.jccl.cuda;

import io.jccl.JcclException;
import io.jccl.cuda.abi.KernelStatus;
import io.jccl.cuda.connect.GpuConnections;
import io.jccl.health.WaitDependency;
import io.jccl.os.Errors;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * Watches the enqueued calls of one {@link InProcessGpuGroup} from a periodic thread, because no
 * caller may be waiting for them. It fails a rank whose peers will never arrive, and aborts the
 * kernels of a rank that has failed. It never calls the CUDA driver, whose lock may be held by a
 * thread that waits for those kernels.
 */
public final class GpuWatchdog {
  private static final long BUSY_PERIOD_NANOS = 5_000_000;
  private static final long IDLE_PERIOD_NANOS = 25_000_000;

  private final InProcessGpuGroup gpuGroup;

  public GpuWatchdog(InProcessGpuGroup gpuGroup) {
    this.gpuGroup = gpuGroup;
  }

  /** Checks all ranks once. Returns the nanoseconds to wait before the next scan. */
  long scan() {
    boolean busy = false;
    for (GpuScheduler scheduler : gpuGroup.schedulers) {
      scheduler.unlessClosed(() -> checkRank(scheduler));
      OrderedCallQueue queue = scheduler.collectives.callQueue;
      busy |=
          scheduler.isBusy()
              || (scheduler.failureDetector.failure() == null
                  && queue.launched() < queue.enqueued());
    }
    return busy ? BUSY_PERIOD_NANOS : IDLE_PERIOD_NANOS;
  }

  private void checkRank(GpuScheduler scheduler) {
    try {
      for (OrderedCallQueue queue : scheduler.queues) {
        if (scheduler.failureDetector.failure() == null) {
          checkQueue(scheduler, queue);
        }
      }
    } catch (JcclException e) {
      scheduler.failureDetector.fail(e);
    }
    JcclException failure = scheduler.failureDetector.failure();
    if (failure != null) {
      scheduler.abortKernels();
      scheduler.warnOfHeldStream(failure);
      scheduler.queues.forEach(queue -> queue.stallTracker.probe.end());
    }
  }

  private void checkQueue(GpuScheduler scheduler, OrderedCallQueue queue) {
    KernelStatus status = queue.status;
    JcclException mismatch = status.mismatch(scheduler.connections.rank);
    if (mismatch != null) {
      gpuGroup.schedulers.forEach(each -> each.failureDetector.fail(mismatch));
      return;
    }
    boolean gaveUp = status.failed() != 0;
    long stalledAt = status.stalledAt();
    boolean onGpu = gaveUp || stalledAt != 0;
    GpuStall stall =
        onGpu
            ? new GpuStall(status.stalledCall(), status.timeout(), status.resumedAt())
            : stallOnHost(queue);
    List<Integer> awaited =
        stall == null ? List.of() : onGpu ? status.awaited().boxed().toList() : missingRanks(stall);
    long waited = queue.stallTracker.observe(stall, awaited);
    if (stall == null) {
      return;
    }
    JcclException cause = diagnose(scheduler, stall, awaited, gaveUp ? Long.MAX_VALUE : waited);
    if (cause == null) {
      cause = gaveUp ? findDepartedPeer(scheduler) : probe(queue, stall, awaited);
    }
    if (cause != null) {
      if (onGpu && !gaveUp && !queue.stallTracker.confirmsStall(stalledAt)) {
        // Wake a waiting stream, so that its kernel reports again.
        scheduler.connections.signalWaitFlags();
      } else if (onGpu
          // If the missing ranks have changed, one of them made its call and only then closed.
          || awaited.equals(missingRanks(stall))) {
        throw cause;
      }
    } else if (gaveUp && hasOtherFailingQueue(scheduler, queue)) {
      return;
    }
    if (gaveUp && stalledAt == 0) { // The kernel did not time out, but was told to stop.
      throw Errors.remote(
          "the kernel of a peer of rank " + scheduler.connections.rank + " has failed");
    }
    scheduler
        .failureDetector
        .stallReporter()
        .check(
            stall.call(),
            stall.timeout(),
            awaited,
            gaveUp ? Long.MAX_VALUE : waited,
            queue.stallTracker.probe);
  }

  /**
   * Returns the failure for a rank of this group that has left, or null. A graph replay on such a
   * rank ends its peers' kernels too, whichever rank they wait for.
   */
  private @Nullable JcclException findDepartedPeer(GpuScheduler scheduler) {
    return gpuGroup.schedulers.stream()
        .filter(peer -> !peer.equals(scheduler))
        .map(peer -> scheduler.failureDetector.failureIfUnavailable(peer.connections.rank))
        .filter(Objects::nonNull)
        .findFirst()
        .orElse(null);
  }

  /**
   * Runs the wait probe. There is no way to tell whether a thread waits for the stream, so this
   * assumes that one does.
   */
  private static @Nullable JcclException probe(
      OrderedCallQueue queue, GpuStall stall, List<Integer> awaited) {
    long progress = queue.isForCollectives() ? queue.scheduler.connections.collectiveProgress() : 0;
    return queue.stallTracker.probe.check(
        () ->
            awaited.stream()
                .map(p -> new WaitDependency(stall.call(), p, stall.timeout()))
                .toList(),
        true,
        queue.stallTracker.quietNanos(progress));
  }

  /**
   * Whether another queue will report the cause, since one failure ends the kernels of all queues.
   */
  private static boolean hasOtherFailingQueue(GpuScheduler scheduler, OrderedCallQueue queue) {
    return queue.status.stalledAt() == 0
        && scheduler.queues.stream().anyMatch(other -> other.status.stalledAt() != 0);
  }

  /**
   * Returns the call that waits in the fused launcher. Returns null if the rank is idle or running
   * a kernel, or if its call is queued behind the user's own kernels.
   */
  private @Nullable GpuStall stallOnHost(OrderedCallQueue queue) {
    return !queue.isForCollectives() || queue.isBusy()
        ? null
        : gpuGroup.fusedLauncher.stall(queue.scheduler.collectives);
  }

  /** Returns the ranks that have not yet made a call that waits on the host. */
  private List<Integer> missingRanks(GpuStall stall) {
    return gpuGroup.schedulers.stream()
        .map(peer -> peer.collectives)
        .filter(peer -> peer.callQueue.enqueued() < stall.waitId())
        .map(peer -> peer.groupIndex)
        .toList();
  }

  private static @Nullable JcclException diagnose(
      GpuScheduler scheduler, GpuStall stall, List<Integer> awaited, long waited) {
    JcclException cause = scheduler.failureDetector.peerFailure(waited);
    for (int i = 0; cause == null && i < awaited.size(); i++) {
      int peer = awaited.get(i);
      if (!scheduler.connections.isRemote(peer) || waited > GpuConnections.IN_FLIGHT_NANOS) {
        cause = scheduler.failureDetector.diagnoseOnGpu(stall.call(), peer, waited);
        cause = cause != null ? cause : scheduler.connections.linkFailure(peer);
      }
    }
    return cause;
  }
}
