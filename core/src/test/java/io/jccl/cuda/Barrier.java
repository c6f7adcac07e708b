package io.jccl.cuda;

import io.jccl.CudaStream;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

/** Stands for a user's long kernel: later work on a stream waits until this is lifted. */
final class Barrier implements AutoCloseable {
  private static final int ABORT_WORD = 64;
  private static final int LONGEST_SECONDS = 5;

  private final GpuDevice device = GpuDevice.open(0);
  private final Status words = new Status(device);

  void block(CudaStream stream) {
    CompletableFuture.delayedExecutor(LONGEST_SECONDS, TimeUnit.SECONDS).execute(this::lift);
    device.call(Driver.cuStreamWaitValue64_v2, stream.handle(), words.address() + ABORT_WORD, 1, 0);
  }

  void lift() {
    words.abort();
  }

  @Override
  public void close() {
    lift();
  }
}
