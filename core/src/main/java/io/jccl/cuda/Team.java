package io.jccl.cuda;

import static io.jccl.cuda.KernelSource.BOARD_BYTES;

import io.jccl.control.Health;
import io.jccl.settings.Settings;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.LongStream;

/**
 * What the GPU ranks of one communicator share. It lasts until the last of them has closed, because
 * a kernel writes to its peers' boards whether or not they are still there.
 */
final class Team {
  /** How much longer than the time-out a kernel waits, in case the watchdog cannot run. */
  private static final Duration BACKSTOP = Duration.ofSeconds(10);

  private final Lane[] lanes;
  private final List<GpuDevice> gpus;
  private final Fuser fuser;
  private final Claims claims;
  private final AtomicInteger open;
  private final Deque<Runnable> teardown = new ArrayDeque<>();

  Team(List<GpuDevice> devices, List<Health> health, List<Settings> settings) {
    lanes = new Lane[devices.size()];
    gpus = devices.stream().distinct().toList();
    fuser = new Fuser(lanes, !spansGpus());
    claims = new Claims(lanes.length);
    open = new AtomicInteger(lanes.length);
    try {
      openPeerAccess();
      List<Long> boards = new ArrayList<>();
      for (GpuDevice device : devices) {
        long board = device.memory().allocate(BOARD_BYTES);
        teardown.push(() -> device.memory().free(board));
        boards.add(board);
      }
      for (int rank = 0; rank < lanes.length; rank++) {
        lanes[rank] = newLane(rank, devices, boards, health.get(rank), settings.get(rank));
      }
      Watchdog watchdog = new Watchdog(List.of(lanes), fuser);
      watchdog.start();
      teardown.push(watchdog::stop);
      Arrays.stream(lanes).forEach(lane -> lane.device.lanes.add(lane));
    } catch (RuntimeException | Error e) {
      teardown.forEach(Runnable::run);
      throw e;
    }
  }

  boolean spansGpus() {
    return gpus.size() > 1;
  }

  /** Each of the ranks' GPUs, once. */
  List<GpuDevice> gpus() {
    return gpus;
  }

  private void openPeerAccess() {
    for (GpuDevice device : gpus) {
      gpus.stream().filter(peer -> !peer.equals(device)).forEach(device::reach);
    }
  }

  private Lane newLane(
      int rank, List<GpuDevice> devices, List<Long> boards, Health health, Settings settings) {
    GpuDevice device = devices.get(rank);
    Launcher launcher =
        new Launcher(device, device.kernels(settings), Grids.of(devices), boards.get(rank));
    long stream = device.createStream();
    teardown.push(() -> device.destroyStream(stream));
    Status status = new Status(device);
    teardown.push(status::free);

    // The first fields of Board in board.cuh.
    LongStream.Builder fields =
        LongStream.builder()
            .add(rank)
            .add(lanes.length)
            .add(spansGpus() ? 1 : 0)
            .add(health.timeout().plus(BACKSTOP).toNanos())
            .add(status.address());
    boards.forEach(fields::add);
    device.memory().upload(MemorySegment.ofArray(fields.build().toArray()), boards.get(rank));
    return new Lane(rank, device, health, status, fuser, launcher, stream);
  }

  Lane lane(int rank) {
    return lanes[rank];
  }

  void catchUp() {
    fuser.catchUp();
  }

  Claims claims() {
    return claims;
  }

  /** Called once by each rank, when its kernels have ended. */
  void leave() {
    if (open.decrementAndGet() == 0) {
      teardown.forEach(Runnable::run);
    }
  }
}
