package io.jccl.cuda.driver;

import io.jccl.wait.Polling;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.stream.LongStream;

/**
 * Creates one GPU's streams ahead of time. When the driver's table of streams is full, creating one
 * waits for all kernels, and one of those may be waiting for the call that needs the stream. The
 * table never shrinks, and takes over half a megabyte of GPU memory for each stream.
 */
public final class SpareStreams {
  /** Enough for a send to and a receive from each of seven peers, a mixed group and a graph. */
  private static final int SPARE = 16;

  /** How long an init waits for the kernels of other communicators to pause. */
  private static final long PATIENCE_NANOS = 100_000_000;

  private final GpuContext device;
  private final Queue<Long> spare = new ConcurrentLinkedQueue<>();
  private int reserved; // guarded by this

  SpareStreams(GpuContext device) {
    this.device = device;
  }

  /**
   * Makes room for some streams in the table, and keeps a few of them for {@link #take}. A later
   * init does nothing if the kernels of an earlier communicator never leave the GPU.
   */
  public void reserve(int count) {
    boolean _ = Polling.until(() -> tryToReserve(count), PATIENCE_NANOS);
  }

  private synchronized boolean tryToReserve(int count) {
    return (count <= reserved && spare.size() >= SPARE)
        || LaunchBarrier.runIfNoKernelOn(device, () -> create(count));
  }

  private void create(int count) {
    int missing = (count > reserved ? count : SPARE) - spare.size();
    for (long stream : LongStream.generate(device::createStream).limit(missing).toArray()) {
      if (spare.size() < SPARE) {
        spare.add(stream);
      } else {
        device.destroyStream(stream);
      }
    }
    reserved = Math.max(reserved, count);
  }

  /** Returns a stream for a call to use. The caller must destroy it. */
  public long take() {
    Long stream = spare.poll();
    return stream != null ? stream : device.createStream();
  }
}
