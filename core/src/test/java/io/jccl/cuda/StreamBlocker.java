package io.jccl.cuda;

import io.jccl.CudaStream;
import io.jccl.os.RawMemory;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

/**
 * Stands in for a user's long kernel: later work on a stream waits until the blocker is released.
 */
final class StreamBlocker implements AutoCloseable {

  private static final int LONGEST_SECONDS = 5;

  private final GpuDevice device = GpuDevice.open(0);
  private final long word = PinnedMemoryPool.take(device, 8).address;

  void block(CudaStream stream) {
    CompletableFuture.delayedExecutor(LONGEST_SECONDS, TimeUnit.SECONDS).execute(this::lift);
    device.holdUp(stream.handle(), word, 1);
  }

  void lift() {
    RawMemory.setRelease(word, 1);
  }

  @Override
  public void close() {
    lift();
  }
}
