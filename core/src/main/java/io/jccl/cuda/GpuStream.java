package io.jccl.cuda;

import static io.jccl.cuda.Driver.cuStreamGetId;
import static io.jccl.cuda.Driver.cuStreamIsCapturing;
import static io.jccl.cuda.Driver.cuStreamSynchronize;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.jccl.CudaStream;
import io.jccl.memory.Allocation;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * A stream, and which ranks have enqueued on it.
 *
 * <p>A new stream is <i>private</i>: while nobody has its handle, it holds nothing but one rank's
 * calls. Nothing can tell where those run, so they may wait on the host for the {@link Fuser}. Once
 * the handle is taken, or a second rank's calls must queue behind them, the stream is
 * <i>exposed</i> for good, and each call is launched on it at once.
 */
final class GpuStream implements CudaStream {
  private static final int NOT_CAPTURING = 0;

  /** A different stream on each thread. */
  static final long PER_THREAD = 2;

  /** A rank's latest call on this stream. */
  private record Use(Lane lane, long ticket) {}

  private final GpuDevice device;
  private final long handle;
  private final Allocation lifetime;

  /**
   * CUDA's id, which no later stream gets, unlike the handle. Boxed once, since it is a key, and
   * fetched late for a wrapped stream, which does not tell it while capturing.
   */
  private volatile @Nullable Long id;

  private final boolean owns;
  private final MemorySegment answers = Arena.ofAuto().allocate(JAVA_LONG, 2);

  // Guarded by this.
  private final Tickets<Lane> users = new Tickets<>();
  private final Set<Station> captured = new HashSet<>();
  private @Nullable Station lastUser;
  private volatile boolean exposed;

  GpuStream(GpuDevice device, long handle, boolean owns) {
    this.device = device;
    this.handle = handle;

    this.owns = owns;
    this.id = owns ? fetchId() : null;
    this.exposed = !owns;
    this.lifetime =
        new Allocation() {
          @Override
          protected void free() {
            if (owns) {
              device.destroyStream(handle);
            }
          }
        };
  }

  GpuDevice device() {
    return device;
  }

  boolean isClosed() {
    return lifetime.isClosed();
  }

  /** Whether work on the two is certain to run in one order. */
  boolean isSameAs(@Nullable GpuStream other) {
    return other != null
        && device.equals(other.device)
        && handle != PER_THREAD
        && id().equals(other.id());
  }

  Long id() {
    Long known = id;
    if (known == null) {
      known = fetchId();
      id = known;
    }
    return known;
  }

  private long fetchId() {
    return Driver.output(out -> device.call(cuStreamGetId, handle, out));
  }

  /** Whether a launch would be recorded in a graph. Throws if it would spoil another's. */
  boolean isCapturing() {
    if (!exposed) {
      return false;
    }
    int result = device.invokeOn(handle, cuStreamIsCapturing, handle, answers.address(), 0);
    if (result == Driver.STREAM_CAPTURE_IMPLICIT) {
      throw new IllegalArgumentException(
          this + " waits for a stream that is capturing a CUDA graph; expected that stream");
    }
    boolean captures = result == Driver.SUCCESS && answers.get(JAVA_INT, 0) != NOT_CAPTURING;
    if (!captures && !owns && handle > PER_THREAD) {
      renewId();
    }
    return captures;
  }

  /** The owner may have destroyed the stream, and been given its handle again for another. */
  private void renewId() {
    Long known = id;
    if (known != null
        && device.invokeOn(handle, cuStreamGetId, handle, answers.address() + 8, 0)
            == Driver.SUCCESS
        && known != answers.get(JAVA_LONG, 8)) {
      id = null;
    }
  }

  /** Makes later work on this stream wait for what is on another now. */
  void follow(GpuStream earlier) {
    try (Event event = new Event(earlier.device)) {
      event.record(earlier.handle());
      event.holdUp(device, handle());
    }
  }

  /** The handle, without exposing the stream. */
  long peekHandle() {
    return handle;
  }

  synchronized void enqueue(Station station, Group group) {
    checkOpen();
    Lane lane = station.collectives.lane;
    passTo(station);
    if (!exposed && !users.contains(lane)) {
      users.removeIf((user, ticket) -> user.station.isClosed() || user.hasSucceeded(ticket));
    }
    if (!group.transfers.isEmpty() || !(users.isEmpty() || users.contains(lane))) {
      expose();
    }
    station.enqueue(group, exposed ? this : null);
    if (!group.collectives.isEmpty()) {
      noteUse(lane);
    }
    for (int i = 0; i < group.transfers.size(); i++) {
      noteUse(station.laneOf(group.transfers.get(i)));
    }
  }

  private void passTo(Station user) {
    if (!user.equals(lastUser)) {
      lastUser = user;
      forgetSeenFailures();
    }
  }

  /** The stream has passed to another communicator, as after a shrink, which is not to blame. */
  synchronized void forgetSeenFailures() {
    users.removeIf((user, _) -> user.station.health.isSeen());
    captured.removeIf(user -> user.health.isSeen());
    for (Station station : device.stations) {
      if (exposed && station.health.isSeen()) {
        station.lanes.forEach(lane -> lane.noteUse(this, 0));
      }
    }
  }

  private void noteUse(Lane lane) {
    if (!users.contains(lane)) {
      users.removeIf((user, _) -> user.station.isClosed());
    }
    users.put(lane, lane.enqueued());
  }

  @Override
  public synchronized long handle() {
    checkOpen();
    expose();
    return handle;
  }

  private void expose() {
    if (!exposed) {
      device.memory().touchOn(handle);
      users.forEach((lane, ticket) -> lane.station.collectives.precede(ticket, this));
      exposed = true;
    }
  }

  /** Notes that a graph of a rank's calls is likely to be replayed here. */
  synchronized void noteCapture(Station station) {
    passTo(station);
    captured.removeIf(Station::isClosed);
    captured.add(station);
  }

  @Override
  public void synchronize() {
    List<Use> uses = new ArrayList<>();
    List<Station> replaying;
    synchronized (this) {
      checkOpen();
      users.forEach((lane, ticket) -> uses.add(new Use(lane, ticket)));
      replaying = List.copyOf(captured);
      // The failure of a rank that has closed is thrown this once more.
      users.removeIf((lane, _) -> lane.station.isClosed());
      captured.removeIf(Station::isClosed);
      lifetime.tryRetain();
    }
    try {
      for (Station station : device.stations) { // other wrappers
        station.lanes.forEach(lane -> uses.add(new Use(lane, lane.latestOn(this))));
      }
      uses.removeIf(use -> use.lane.hasSucceeded(use.ticket));
      await(uses, replaying);
    } finally {
      lifetime.release();
    }
  }

  /** A rank that fails meanwhile lets go of its streams, so its failure must then be thrown. */
  private void await(List<Use> uses, List<Station> replaying) {
    List<Station> awaited = new ArrayList<>(replaying);
    uses.forEach(use -> awaited.add(use.lane.station));
    awaited.forEach(station -> station.health.countAwaiters(1));
    try {
      // The driver would burn a core for as long as a peer is late.
      uses.forEach(use -> use.lane.await(use.ticket));
      device.call(cuStreamSynchronize, handle, 0, 0, 0);
    } finally {
      awaited.forEach(station -> station.health.countAwaiters(-1));
    }
    awaited.forEach(Station::throwIfReleasedUntold);
    for (Use use : uses) {
      if (!use.lane.hasSucceeded(use.ticket)) {
        use.lane.station.throwFailure();
      }
    }
    replaying.stream().filter(Station::hasUnfinishedCalls).forEach(Station::throwFailure);
  }

  @Override
  public synchronized void close() {
    lifetime.close();
  }

  private void checkOpen() {
    if (isClosed()) {
      throw new IllegalStateException(this + " is closed; expected an open stream");
    }
  }

  @Override
  public String toString() {
    return "stream 0x" + Long.toHexString(handle) + " of " + device;
  }
}
