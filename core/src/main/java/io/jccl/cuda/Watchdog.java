package io.jccl.cuda;

import io.jccl.JcclException;
import io.jccl.health.WaitDependency;
import io.jccl.os.Errors;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * The thread that ends the waits of one team's enqueued calls, for which no caller is watching. It
 * fails a rank whose peers will not come, and releases the kernels of a rank that has failed. It
 * never calls the driver, whose lock may be held by a thread that waits for those kernels.
 */
final class Watchdog {
  private static final long BUSY_PERIOD_NANOS = 5_000_000;
  private static final long IDLE_PERIOD_NANOS = 25_000_000;

  /** What a rank of another machine sent before it left may be on the way for this long. */
  static final long IN_FLIGHT_NANOS = 250_000_000;

  private final Team team;

  Watchdog(Team team) {
    this.team = team;
  }

  /** Looks at all ranks once. Returns how long to wait before the next time. */
  long patrol() {
    boolean busy = false;
    for (Station station : team.stations) {
      station.unlessClosed(() -> tend(station));
      Lane lane = station.collectives.lane;
      busy |=
          station.isBusy()
              || (station.health.failure() == null && lane.launched() < lane.enqueued());
    }
    return busy ? BUSY_PERIOD_NANOS : IDLE_PERIOD_NANOS;
  }

  private void tend(Station station) {
    try {
      for (Lane lane : station.lanes) {
        if (station.health.failure() == null) {
          judge(station, lane);
        }
      }
    } catch (JcclException e) {
      station.health.fail(e);
    }
    JcclException failure = station.health.failure();
    if (failure != null) {
      station.abortKernels();
      station.warnOfHold(failure);
      station.lanes.forEach(lane -> lane.suspicion.probe.end());
    }
  }

  private void judge(Station station, Lane lane) {
    Status status = lane.status;
    JcclException mismatch = status.mismatch(station.wiring.rank());
    if (mismatch != null) {
      team.stations.forEach(each -> each.health.fail(mismatch));
      return;
    }
    boolean gaveUp = status.failed() != 0;
    long looked = status.looked();
    boolean onGpu = gaveUp || looked != 0;
    Stall stall =
        onGpu
            ? new Stall(status.stalledCall(), status.timeout(), status.resumed())
            : stallOnHost(lane);
    List<Integer> awaited =
        stall == null ? List.of() : onGpu ? status.awaited().boxed().toList() : missing(stall);
    long waited = lane.suspicion.observe(stall, awaited);
    if (stall == null) {
      return;
    }
    JcclException trouble = trouble(station, stall, awaited, gaveUp ? Long.MAX_VALUE : waited);
    if (trouble == null) {
      trouble = gaveUp ? departure(station) : probe(lane, stall, awaited, waited);
    }
    if (trouble != null) {
      if (onGpu && !gaveUp && !lane.suspicion.convicts(looked)) {
        station.wiring.ringBells(); // so that a sleeping stream looks again
      } else if (onGpu
          || awaited.equals(missing(stall))) { // else one made its call, and then closed
        throw trouble;
      }
    } else if (gaveUp && hasFailingLane(station, lane)) {
      return;
    }
    if (gaveUp && looked == 0) { // it did not run out of time, but was told to stop
      throw Errors.remote("the kernel of a peer of rank " + station.wiring.rank() + " has failed");
    }
    station
        .health
        .stallReporter()
        .check(
            stall.call(),
            stall.timeout(),
            awaited,
            gaveUp ? Long.MAX_VALUE : waited,
            lane.suspicion.probe);
  }

  /** A replay on a rank that has left ends its peers' kernels too, whomever they wait for. */
  private @Nullable JcclException departure(Station station) {
    return team.stations.stream()
        .filter(peer -> !peer.equals(station))
        .map(peer -> station.health.absence(peer.wiring.rank()))
        .filter(Objects::nonNull)
        .findFirst()
        .orElse(null);
  }

  /** Nothing shows whether a thread waits for a stream, so that is assumed. */
  private static @Nullable JcclException probe(
      Lane lane, Stall stall, List<Integer> awaited, long waited) {
    return lane.suspicion.probe.look(
        () ->
            awaited.stream()
                .map(p -> new WaitDependency(stall.call(), p, stall.timeout()))
                .toList(),
        true,
        waited);
  }

  /** Whether the cause is another lane's to tell: one failure ends the kernels of all. */
  private static boolean hasFailingLane(Station station, Lane lane) {
    return lane.status.looked() == 0
        && station.lanes.stream().anyMatch(other -> other.status.looked() != 0);
  }

  /** Null if the rank is idle or at work, or its call is queued behind the user's own kernels. */
  private @Nullable Stall stallOnHost(Lane lane) {
    return lane.index != 0 || lane.isBusy() ? null : team.fuser.stall(lane.station.collectives);
  }

  /** The threads that have not come to a call which waits on the host. */
  private List<Integer> missing(Stall stall) {
    return team.stations.stream()
        .map(peer -> peer.collectives)
        .filter(peer -> peer.lane.enqueued() < stall.moment())
        .map(peer -> peer.place)
        .toList();
  }

  private static @Nullable JcclException trouble(
      Station station, Stall stall, List<Integer> awaited, long waited) {
    JcclException trouble = station.health.peerFailure(waited);
    for (int i = 0; trouble == null && i < awaited.size(); i++) {
      int peer = awaited.get(i);
      if (!station.wiring.isRemote(peer) || waited > IN_FLIGHT_NANOS) {
        trouble = station.health.diagnoseOnGpu(stall.call(), peer, waited);
        trouble = trouble != null ? trouble : station.wiring.breakage(peer);
      }
    }
    return trouble;
  }
}
