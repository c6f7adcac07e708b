package io.jccl.cuda;

import static io.jccl.cuda.KernelSource.INLINE_JOBS;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.jccl.program.FifoAccess;
import io.jccl.program.Program;
import io.jccl.program.ProgramStep;
import java.util.List;

/**
 * Launches the kernels of {@code run_program.cuh} for one rank's work items. Only the rank's
 * calling thread uses it.
 */
final class ProgramLauncher {
  // Offsets in ProgramLaunch: the device comm, the address of spilled items, the thread blocks of
  // each chain, and the inline items.
  private static final int SPILLED = 8;
  private static final int WIDTH = 16;
  private static final int JOBS = 24;

  /**
   * Each single-step launch takes a few entries of CUDA's queue, and a full queue blocks the
   * caller.
   */
  private static final int MOST_TURNS = 160;

  /** A launch with so few blocks for each chain need not consider what else is on the GPU. */
  private static final int FEW_WORKERS = 2;

  /** Filled by the caller, and emptied by {@link #launch}. */
  final KernelWorkList workList;

  private final GpuScheduler scheduler;
  private final Kernels kernels;
  private final GpuConnections connections;
  private final GridSizer gridSizer;
  private final KernelLauncher pad;
  private final BlockAssignment assignment;
  private final ProgramStore programStore;
  private boolean early;

  ProgramLauncher(
      GpuScheduler scheduler,
      Kernels kernels,
      GpuConnections connections,
      DeviceCommMemory commMemory) {
    this.scheduler = scheduler;
    this.kernels = kernels;
    this.connections = connections;
    gridSizer = connections.gridSizer();
    programStore = commMemory.programStore;
    workList = new KernelWorkList(connections, programStore);
    assignment = new BlockAssignment(gridSizer);
    pad = new KernelLauncher(scheduler.device, JOBS + INLINE_JOBS * KernelWork.BYTES);
    pad.argument.set(JAVA_LONG, 0, commMemory.board());
  }

  void launch(long stream) {
    if (workList.size() == 0) {
      return;
    }
    try {
      boolean isEager = workList.get(0).request.ticket != 0;
      early =
          !programStore.deliver(kernels, stream, isEager)
              // A kernel reads its program before it waits for the kernel ahead, so it cannot start
              // early after an upload.
              && isEager;
      if (connections.sleeps() && canTakeTurns()) {
        takeTurns(stream);
      } else {
        for (int i = 0; i < workList.size(); i++) {
          assignment.add(workList.get(i));
        }
        launchStrands(stream);
      }
    } finally {
      workList.clear();
      assignment.clear();
    }
  }

  private void launchStrands(long stream) {
    int width = assignment.share(Integer.MAX_VALUE);
    if (width > FEW_WORKERS) {
      width = assignment.share(gridSizer.roomBeside(blocksOfOtherLanes()));
    }
    for (int i = 0; i < assignment.count(); i++) {
      scheduler.queue(assignment.lastOf(i).lane).noteBlocks(assignment.lastOf(i).crowd);
    }

    pad.argument.set(JAVA_LONG, WIDTH, width);
    if (assignment.jobCount() <= INLINE_JOBS) {
      pad.argument.set(JAVA_LONG, SPILLED, 0);
      assignment.writeTo(pad.argument, JOBS);
    } else {
      DeviceRegion spilled =
          PinnedMemoryPool.take(scheduler.device, (long) assignment.jobCount() * KernelWork.BYTES);
      assignment.writeTo(spilled.segment(), 0);
      pad.argument.set(JAVA_LONG, SPILLED, spilled.address);
      keepForAllStrands(spilled);
    }
    int blocks = width * assignment.count();
    pad.launch(kernels.relay(), blocks, gridSizer.relayThreads(assignment.count()), stream, early);
  }

  /** Returns the blocks that other launches, of any rank on this GPU, may keep waiting there. */
  private int blocksOfOtherLanes() {
    int blocks = 0;
    for (GpuScheduler each : scheduler.device.schedulers) {
      for (int i = 0; i < each.queues.size(); i++) {
        OrderedCallQueue queue = each.queues.get(i);
        blocks += each.equals(scheduler) && assignment.uses(queue.index) ? 0 : queue.blocks();
      }
    }
    return blocks;
  }

  private void keepForAllStrands(DeviceRegion spilled) {
    for (int i = 0; i < assignment.count(); i++) {
      KernelWork last = assignment.lastOf(i);
      scheduler.keep(spilled.share(), last.lane, last.request.ticket);
    }
    spilled.close();
  }

  /**
   * Whether the items can run as single-step launches, which run one after another. Several chains
   * can only do so if all that they send fits in the slots, so that no send waits for its receiver,
   * and if they receive transfers from at most one peer, since several senders might wait for each
   * other.
   */
  private boolean canTakeTurns() {
    long turns = 0;
    boolean isOneStrand = true;
    boolean fits = true;
    int sender = -1;
    for (int i = 0; i < workList.size(); i++) {
      KernelWork work = workList.get(i);
      turns += work.waves() * work.program.steps().size();
      isOneStrand &= work.strand == workList.get(0).strand;
      if (turns > MOST_TURNS) {
        return false;
      }
      if (work.sends() && !isWithItself(work)) {
        fits &= !work.onlyLends() && lapsOf(work.strand) <= Program.SLOTS;
      } else if (work.lane != 0 && !isWithItself(work)) {
        fits &= sender < 0 || sender == work.peer;
        sender = work.peer;
      }
    }
    return isOneStrand || fits;
  }

  private long lapsOf(int strand) {
    long laps = 0;
    for (int i = 0; i < workList.size(); i++) {
      laps += workList.get(i).strand == strand ? workList.get(i).chunkLayout.laps() : 0;
    }
    return laps;
  }

  private boolean isWithItself(KernelWork work) {
    return work.peer == connections.rank() && work.lane != 0;
  }

  /**
   * Launches transfers to this rank itself first and together, then all sends, and then the rest.
   */
  private void takeTurns(long stream) {
    int last = -1;
    for (int i = 0; i < workList.size(); i++) {
      KernelWork work = workList.get(i);
      if (isWithItself(work)) {
        assignment.add(work);
      } else if (!work.sends()) {
        last = i;
      }
    }
    if (assignment.count() > 0) {
      launchStrands(stream);
    }
    for (int pass = 0; pass < 2; pass++) {
      for (int i = 0; i < workList.size(); i++) {
        KernelWork work = workList.get(i);
        if (!isWithItself(work) && work.sends() == (pass == 0)) {
          boolean isAPart = work.lane == 0 && work.peer >= 0 && i != last;
          takeTurns(work, isAPart ? 0 : work.request.ticket, stream);
        }
      }
    }
  }

  private void takeTurns(KernelWork work, long ticket, long stream) {
    work.workers = work.onlyLends() ? 1 : gridSizer.turnWorkers(work.chunkLayout.lapBytes());
    work.crowd = work.workers;
    work.next = 0;
    pad.argument.set(JAVA_LONG, SPILLED, 0);
    pad.argument.set(JAVA_LONG, WIDTH, work.workers);
    work.writeTo(pad.argument, JOBS);
    List<ProgramStep> steps = work.program.steps();
    for (int wave = 0; wave < work.waves(); wave++) {
      boolean isLastWave = wave == work.waves() - 1;
      for (int i = 0; i < steps.size(); i++) {
        if (isLastWave || !steps.get(i).isOnce()) {
          boolean isLast = isLastWave && i == steps.size() - 1;
          KernelWork.narrow(pad.argument, JOBS, work.program.startOf(i), wave, isLast ? ticket : 0);
          // A collective's first send needs no wait for a free slot: every peer has started the
          // previous collective, so it has released all older slots.
          if (wave > 0 || i > 0 || work.lane != 0 || receives(steps.get(i))) {
            sleepUntilReady(work, steps.get(i), stream);
          }
          pad.launch(kernels.relay(), work.workers, gridSizer.threads(), stream, false);
        }
      }
    }
  }

  private static boolean receives(ProgramStep step) {
    for (int i = 0; i < step.ports().size(); i++) {
      if (step.ports().get(i).role() == FifoAccess.Role.IN) {
        return true;
      }
    }
    return false;
  }

  private void sleepUntilReady(KernelWork work, ProgramStep step, long stream) {
    List<FifoAccess> ports = step.ports();
    if (!ports.isEmpty()) {
      pad.launch(kernels.doze(), 1, GridSizer.WARP, stream, false);
    }
    for (int i = 0; i < ports.size(); i++) {
      scheduler.device.holdUp(stream, connections.bell(work.firstEnd + ports.get(i).end()), 1);
    }
  }
}
