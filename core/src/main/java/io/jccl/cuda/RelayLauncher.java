package io.jccl.cuda;

import static io.jccl.cuda.KernelSource.INLINE_JOBS;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.jccl.program.Port;
import io.jccl.program.Program;
import io.jccl.program.Step;
import java.util.List;

/**
 * Launches the kernels of {@code relay.cuh} for one rank's jobs. Only the rank's caller uses it.
 */
final class RelayLauncher {
  // RelayLaunch: the board, the jobs if they are elsewhere, the blocks of a strand, and jobs.
  private static final int SPILLED = 8;
  private static final int WIDTH = 16;
  private static final int JOBS = 24;

  /** Each turn takes some places in CUDA's queue, and a full queue blocks the caller. */
  private static final int MOST_TURNS = 160;

  /** So narrow a launch need not look at what else is on the GPU. */
  private static final int FEW_WORKERS = 2;

  /** Filled by the caller, and emptied by {@link #launch}. */
  final Jobs jobs;

  private final Station station;
  private final Kernels kernels;
  private final Wiring wiring;
  private final Grids grids;
  private final Launchpad pad;
  private final Strands strands;
  private final Shelf shelf;
  private boolean early;

  RelayLauncher(Station station, Kernels kernels, Wiring wiring, Premises premises) {
    this.station = station;
    this.kernels = kernels;
    this.wiring = wiring;
    grids = wiring.grids();
    shelf = premises.shelf;
    jobs = new Jobs(wiring, shelf);
    strands = new Strands(grids);
    pad = new Launchpad(station.device, JOBS + INLINE_JOBS * Job.BYTES);
    pad.argument.set(JAVA_LONG, 0, premises.board());
  }

  void launch(long stream) {
    if (jobs.size() == 0) {
      return;
    }
    try {
      boolean isEager = jobs.get(0).request.ticket != 0;
      early =
          !shelf.deliver(kernels, stream, isEager) && isEager; // a kernel reads its program first
      if (wiring.sleeps() && canTakeTurns()) {
        takeTurns(stream);
      } else {
        for (int i = 0; i < jobs.size(); i++) {
          strands.add(jobs.get(i));
        }
        launchStrands(stream);
      }
    } finally {
      jobs.clear();
      strands.clear();
    }
  }

  private void launchStrands(long stream) {
    int width = strands.share(Integer.MAX_VALUE);
    if (width > FEW_WORKERS) {
      width = strands.share(grids.roomBeside(blocksOfOtherLanes()));
    }
    for (int i = 0; i < strands.count(); i++) {
      station.lane(strands.lastOf(i).lane).noteBlocks(strands.lastOf(i).crowd);
    }

    pad.argument.set(JAVA_LONG, WIDTH, width);
    if (strands.jobCount() <= INLINE_JOBS) {
      pad.argument.set(JAVA_LONG, SPILLED, 0);
      strands.writeTo(pad.argument, JOBS);
    } else {
      Window spilled = Pinned.take(station.device, (long) strands.jobCount() * Job.BYTES);
      strands.writeTo(spilled.segment(), 0);
      pad.argument.set(JAVA_LONG, SPILLED, spilled.address);
      keepForAllStrands(spilled);
    }
    int blocks = width * strands.count();
    pad.launch(kernels.relay(), blocks, grids.relayThreads(strands.count()), stream, early);
  }

  /** What other launches, of any rank on this GPU, may keep waiting there. */
  private int blocksOfOtherLanes() {
    int blocks = 0;
    for (Station each : station.device.stations) {
      for (int i = 0; i < each.lanes.size(); i++) {
        Lane lane = each.lanes.get(i);
        blocks += each.equals(station) && strands.uses(lane.index) ? 0 : lane.blocks();
      }
    }
    return blocks;
  }

  private void keepForAllStrands(Window spilled) {
    for (int i = 0; i < strands.count(); i++) {
      Job last = strands.lastOf(i);
      station.keep(spilled.share(), last.lane, last.request.ticket);
    }
    spilled.close();
  }

  /**
   * Turns run one after another. Several strands can only do so if all that they send fits in the
   * slots, so that no send waits for its receiver, and if they receive transfers from one peer at
   * most, since the others might wait for each other.
   */
  private boolean canTakeTurns() {
    long turns = 0;
    boolean isOneStrand = true;
    boolean fits = true;
    int sender = -1;
    for (int i = 0; i < jobs.size(); i++) {
      Job job = jobs.get(i);
      turns += job.waves() * job.program.steps().size();
      isOneStrand &= job.strand == jobs.get(0).strand;
      if (turns > MOST_TURNS) {
        return false;
      }
      if (job.sends() && !isWithItself(job)) {
        fits &= !job.onlyLends() && lapsOf(job.strand) <= Program.SLOTS;
      } else if (job.lane != 0 && !isWithItself(job)) {
        fits &= sender < 0 || sender == job.peer;
        sender = job.peer;
      }
    }
    return isOneStrand || fits;
  }

  private long lapsOf(int strand) {
    long laps = 0;
    for (int i = 0; i < jobs.size(); i++) {
      laps += jobs.get(i).strand == strand ? jobs.get(i).cut.laps() : 0;
    }
    return laps;
  }

  private boolean isWithItself(Job job) {
    return job.peer == wiring.rank() && job.lane != 0;
  }

  /** Transfers to this rank itself go first and together, then all sends, and then the rest. */
  private void takeTurns(long stream) {
    int last = -1;
    for (int i = 0; i < jobs.size(); i++) {
      Job job = jobs.get(i);
      if (isWithItself(job)) {
        strands.add(job);
      } else if (!job.sends()) {
        last = i;
      }
    }
    if (strands.count() > 0) {
      launchStrands(stream);
    }
    for (int pass = 0; pass < 2; pass++) {
      for (int i = 0; i < jobs.size(); i++) {
        Job job = jobs.get(i);
        if (!isWithItself(job) && job.sends() == (pass == 0)) {
          boolean isAPart = job.lane == 0 && job.peer >= 0 && i != last;
          takeTurns(job, isAPart ? 0 : job.request.ticket, stream);
        }
      }
    }
  }

  private void takeTurns(Job job, long ticket, long stream) {
    job.workers = job.onlyLends() ? 1 : grids.turnWorkers(job.cut.lapBytes());
    job.crowd = job.workers;
    job.next = 0;
    pad.argument.set(JAVA_LONG, SPILLED, 0);
    pad.argument.set(JAVA_LONG, WIDTH, job.workers);
    job.writeTo(pad.argument, JOBS);
    List<Step> steps = job.program.steps();
    for (int wave = 0; wave < job.waves(); wave++) {
      boolean isLastWave = wave == job.waves() - 1;
      for (int i = 0; i < steps.size(); i++) {
        if (isLastWave || !steps.get(i).isOnce()) {
          boolean isLast = isLastWave && i == steps.size() - 1;
          Job.narrow(pad.argument, JOBS, job.program.startOf(i), wave, isLast ? ticket : 0);
          // A collective finds room for its first messages: its peers have begun the one before.
          if (wave > 0 || i > 0 || job.lane != 0 || receives(steps.get(i))) {
            sleepUntilReady(job, steps.get(i), stream);
          }
          pad.launch(kernels.relay(), job.workers, grids.threads(), stream, false);
        }
      }
    }
  }

  private static boolean receives(Step step) {
    for (int i = 0; i < step.ports().size(); i++) {
      if (step.ports().get(i).role() == Port.Role.IN) {
        return true;
      }
    }
    return false;
  }

  private void sleepUntilReady(Job job, Step step, long stream) {
    List<Port> ports = step.ports();
    if (!ports.isEmpty()) {
      pad.launch(kernels.doze(), 1, Grids.WARP, stream, false);
    }
    for (int i = 0; i < ports.size(); i++) {
      station.device.holdUp(stream, wiring.bell(job.firstEnd + ports.get(i).end()), 1);
    }
  }
}
