package io.jccl.host;

import io.jccl.DataType;
import io.jccl.memory.HostBuffer;
import io.jccl.memory.Region;
import java.util.function.LongFunction;
import org.jspecify.annotations.Nullable;

/**
 * A buffer of the library that is allocated on first use and grows to the largest size requested.
 */
public final class GrowableBuffer implements AutoCloseable {
  private static final long MIN_BYTES = 4096;

  private final LongFunction<Region> allocate;
  private @Nullable HostBuffer buffer;

  public GrowableBuffer(LongFunction<Region> allocate) {
    this.allocate = allocate;
  }

  /** Returns the buffer, with at least this size. Its content is lost if it has to grow. */
  public HostBuffer atLeast(long bytes) {
    HostBuffer current = buffer;
    if (current == null || current.bytes() < bytes) {
      close();
      Region region = allocate.apply(Long.highestOneBit(2 * Math.max(bytes, MIN_BYTES) - 1));
      current = HostBuffer.owning(region, region.memory(), DataType.INT8);
      buffer = current;
    }
    return current;
  }

  @Override
  public void close() {
    if (buffer != null) {
      buffer.close();
      buffer = null;
    }
  }
}
