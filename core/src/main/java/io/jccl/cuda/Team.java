package io.jccl.cuda;

import io.jccl.memory.CleanupStack;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Function;

/**
 * The GPU ranks of one communicator that were set up together: all of them, if they are threads,
 * and otherwise one. It lasts until the last has closed, because a kernel writes to its peers'
 * boards whether or not they are still there.
 */
final class Team {
  private static final long CARE_PERIOD_NANOS = 10_000_000;

  private record Lot(Wiring wiring, Premises premises) {}

  final Fuser fuser;
  final Claims claims;
  final List<Station> stations = new ArrayList<>();

  private final CleanupStack cleanup;
  private final Rounds watchdog;
  private final Rounds caretaker;
  private final AtomicInteger open;

  /** Frees everything if it throws. */
  static Team ofThreads(List<Applicant> ranks) {
    return assemble(
        ranks,
        cleanup ->
            new ThreadCourier(ranks.size())
                .runAll((rank, courier) -> prepare(ranks.get(rank), courier, true, cleanup)));
  }

  static Team ofOne(Applicant rank, Courier courier) {
    return assemble(List.of(rank), cleanup -> List.of(prepare(rank, courier, false, cleanup)));
  }

  private static Team assemble(List<Applicant> ranks, Function<CleanupStack, List<Lot>> lots) {
    CleanupStack cleanup = new CleanupStack();
    try {
      for (Applicant rank : ranks) {
        rank.gpu().chores.catchUp();
        rank.gpu().kernels(rank.settings());
      }
      return new Team(ranks, lots.apply(cleanup), cleanup);
    } catch (RuntimeException | Error e) {
      cleanup.close();
      throw e;
    }
  }

  private static Lot prepare(
      Applicant rank, Courier courier, boolean areThreads, CleanupStack cleanup) {
    Wiring wiring = new Electrician(rank, courier, areThreads, cleanup).connect();
    Premises premises = new Premises(rank.gpu(), wiring, cleanup);
    cleanup.add(premises::close);
    return new Lot(wiring, premises);
  }

  private Team(List<Applicant> ranks, List<Lot> lots, CleanupStack cleanup) {
    this.cleanup = cleanup;
    Wiring first = lots.getFirst().wiring;
    CollectiveQueue[] queues = new CollectiveQueue[ranks.size()];
    fuser = new Fuser(queues, first.isDirect() && first.gpus().size() == 1);
    claims = new Claims(ranks.size());
    open = new AtomicInteger(ranks.size());
    List<Long> boards = lots.stream().map(lot -> lot.premises.board()).toList();
    for (int place = 0; place < queues.length; place++) {
      Lot lot = lots.get(place);
      lot.premises.furnish(lot.wiring, boards);
      Station station = new Station(ranks.get(place), this, place, lot.wiring, lot.premises);
      cleanup.add(station::free);
      stations.add(station);
      queues[place] = station.collectives;
      lot.wiring.start(() -> station.isBusy() || station.graphs.mayRun());
    }
    watchdog = new Rounds("jccl-gpu-watchdog", new Watchdog(this)::patrol);
    caretaker = new Rounds("jccl-gpu-caretaker", this::takeCare);
    watchdog.start();
    caretaker.start();
    stations.forEach(station -> station.device.stations.add(station));
  }

  /**
   * Does what needs the driver and has no caller: frees memory that was closed while in use,
   * notices a broken context, and launches calls that were held back. Returns how long to wait
   * then.
   */
  private long takeCare() {
    for (Station station : stations) {
      station.releaseClosed();
      if (station.isBusy()) {
        station.checkContext();
      }
    }
    fuser.catchUp();
    return CARE_PERIOD_NANOS;
  }

  /** Called once by each rank, when it has closed. */
  void leave() {
    if (open.decrementAndGet() == 0) {
      watchdog.stop();
      caretaker.stop();
      stations.getFirst().device.chores.when(this::hasNoKernels, cleanup::close);
    }
  }

  private boolean hasNoKernels() {
    stations.forEach(station -> station.graphs.sweep());
    return stations.stream().noneMatch(station -> station.graphs.mayRun() || station.isBusy());
  }
}
