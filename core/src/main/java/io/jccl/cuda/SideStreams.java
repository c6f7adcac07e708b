package io.jccl.cuda;

import static java.util.Objects.requireNonNull;

import io.jccl.cuda.driver.CudaEvent;
import io.jccl.cuda.driver.GpuContext;
import java.util.HashMap;
import java.util.Map;

/**
 * Lets the transfers of a group run concurrently with its collectives, as they do on the host. They
 * run on a side stream, which forks from the user's stream and joins it again. Only the rank's
 * calling thread uses this class.
 */
final class SideStreams implements AutoCloseable {
  private record SideStream(long stream, CudaEvent event) {}

  private final GpuContext device;

  /**
   * The side streams, by the handle of the user's stream, so that groups on different streams stay
   * independent.
   */
  private final Map<Long, SideStream> sides = new HashMap<>();

  SideStreams(GpuContext device) {
    this.device = device;
  }

  /**
   * Returns the side stream, after making it wait for the work that is on the user's stream now.
   */
  long fork(long stream) {
    SideStream side =
        sides.computeIfAbsent(
            stream, _ -> new SideStream(device.spareStreams.take(), new CudaEvent(device)));
    side.event.record(stream);
    side.event.makeStreamWait(device, side.stream);
    return side.stream;
  }

  void join(long stream) {
    SideStream side = requireNonNull(sides.get(stream));
    side.event.record(side.stream);
    side.event.makeStreamWait(device, stream);
  }

  @Override
  public void close() {
    for (SideStream side : sides.values()) {
      side.event.close();
      device.destroyStream(side.stream);
    }
  }
}
