package io.jccl.cuda;

import io.jccl.memory.CleanupStack;
import io.jccl.wait.PeriodicThread;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Function;

/**
 * The GPU ranks of one communicator that were set up together: all ranks if they are threads, and
 * otherwise just one. The group's memory lives until its last rank has closed, because a kernel
 * writes to its peers' device comms even if those peers have closed.
 */
final class InProcessGpuGroup {
  private static final long CARE_PERIOD_NANOS = 10_000_000;

  private record Lot(GpuConnections connections, DeviceCommMemory commMemory) {}

  final FusedLauncher fusedLauncher;
  final StreamConflictDetector streamConflicts;
  final List<GpuScheduler> schedulers = new ArrayList<>();

  private final CleanupStack cleanup;
  private final PeriodicThread watchdog;
  private final PeriodicThread caretaker;
  private final AtomicInteger open;

  /** Sets up ranks that are threads of this process. Frees everything if it throws. */
  static InProcessGpuGroup ofThreads(List<GpuInitContext> ranks) {
    return assemble(
        ranks,
        cleanup ->
            new InProcessExchange(ranks.size())
                .runAll((rank, exchange) -> prepare(ranks.get(rank), exchange, true, cleanup)));
  }

  static InProcessGpuGroup ofOne(GpuInitContext rank, BootstrapExchange exchange) {
    return assemble(List.of(rank), cleanup -> List.of(prepare(rank, exchange, false, cleanup)));
  }

  private static InProcessGpuGroup assemble(
      List<GpuInitContext> ranks, Function<CleanupStack, List<Lot>> lots) {
    CleanupStack cleanup = new CleanupStack();
    try {
      for (GpuInitContext rank : ranks) {
        rank.gpu().deferredCleanup.catchUp();
        rank.gpu().kernels(rank.settings());
      }
      return new InProcessGpuGroup(ranks, lots.apply(cleanup), cleanup);
    } catch (RuntimeException | Error e) {
      cleanup.close();
      throw e;
    }
  }

  private static Lot prepare(
      GpuInitContext rank, BootstrapExchange exchange, boolean areThreads, CleanupStack cleanup) {
    GpuConnections connections = new ConnectionSetup(rank, exchange, areThreads, cleanup).connect();
    DeviceCommMemory commMemory = new DeviceCommMemory(rank.gpu(), connections, cleanup);
    cleanup.add(commMemory::close);
    return new Lot(connections, commMemory);
  }

  private InProcessGpuGroup(List<GpuInitContext> ranks, List<Lot> lots, CleanupStack cleanup) {
    this.cleanup = cleanup;
    GpuConnections first = lots.getFirst().connections;
    CollectiveQueue[] queues = new CollectiveQueue[ranks.size()];
    fusedLauncher = new FusedLauncher(queues, first.isDirect() && first.gpus().size() == 1);
    streamConflicts = new StreamConflictDetector(ranks.size());
    open = new AtomicInteger(ranks.size());
    List<Long> boards = lots.stream().map(lot -> lot.commMemory.board()).toList();
    for (int place = 0; place < queues.length; place++) {
      Lot lot = lots.get(place);
      lot.commMemory.furnish(lot.connections, boards);
      GpuScheduler scheduler =
          new GpuScheduler(ranks.get(place), this, place, lot.connections, lot.commMemory);
      cleanup.add(scheduler::free);
      schedulers.add(scheduler);
      queues[place] = scheduler.collectives;
      lot.connections.start(() -> scheduler.isBusy() || scheduler.graphs.mayRun());
    }
    watchdog = new PeriodicThread("jccl-gpu-watchdog", new GpuWatchdog(this)::patrol);
    caretaker = new PeriodicThread("jccl-gpu-maintenance", this::takeCare);
    watchdog.start();
    caretaker.start();
    schedulers.forEach(scheduler -> scheduler.device.schedulers.add(scheduler));
  }

  /**
   * Does the background work that needs the CUDA driver: frees memory that was closed while in use,
   * detects a broken context, and launches deferred calls. Returns the nanoseconds until the next
   * run.
   */
  private long takeCare() {
    for (GpuScheduler scheduler : schedulers) {
      scheduler.releaseClosed();
      if (scheduler.isBusy()) {
        scheduler.checkContext();
      }
    }
    fusedLauncher.catchUp();
    return CARE_PERIOD_NANOS;
  }

  /** Records that a rank has closed. Each rank calls this once, and the last frees the group. */
  void leave() {
    if (open.decrementAndGet() == 0) {
      watchdog.stop();
      caretaker.stop();
      schedulers.getFirst().device.deferredCleanup.when(this::hasNoKernels, cleanup::close);
    }
  }

  private boolean hasNoKernels() {
    schedulers.forEach(scheduler -> scheduler.graphs.sweep());
    return schedulers.stream()
        .noneMatch(scheduler -> scheduler.graphs.mayRun() || scheduler.isBusy());
  }
}
