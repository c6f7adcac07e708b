package io.jccl.cuda.driver;

import static io.jccl.cuda.driver.CudaDriver.cuMemAllocFromPoolAsync;
import static io.jccl.cuda.driver.CudaDriver.cuMemFreeAsync;
import static io.jccl.cuda.driver.CudaDriver.cuMemPoolCreate;
import static io.jccl.cuda.driver.CudaDriver.cuMemPoolSetAccess;
import static io.jccl.cuda.driver.CudaDriver.cuMemcpyAsync;
import static io.jccl.cuda.driver.CudaDriver.cuMemsetD8Async;
import static io.jccl.cuda.driver.CudaDriver.cuPointerGetAttribute;
import static io.jccl.cuda.driver.CudaDriver.cuStreamSynchronize;
import static java.lang.foreign.ValueLayout.JAVA_INT;

import io.jccl.cuda.driver.AllocationQuery.AllocationInfo;
import io.jccl.os.Errors;
import io.jccl.wait.PeriodicThread;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;

/**
 * Allocates, frees and copies one GPU's memory, through a pool and a stream that no kernel uses. An
 * operation waits for a kernel only if that stream has to share a hardware queue with the kernel's
 * stream.
 */
public final class GpuMemory {
  static final int ALLOCATION_PINNED = 1;
  static final int LOCATION_DEVICE = 1;
  static final int ACCESS_READ_WRITE = 3;
  private static final int POOL_PROPERTIES_INTS = 22;
  private static final int POINTER_ACCESS_FLAGS = 16;

  /**
   * Host data are copied through a native buffer of this size, because the garbage collector can
   * move an array and an arena may close.
   */
  private static final long CHUNK_BYTES = 4 << 20;

  private final GpuContext device;
  private final long stream;
  private final long pool;
  private final long scratch;

  public GpuMemory(GpuContext device) {
    this.device = device;
    this.stream = device.createStream();
    try (Arena arena = Arena.ofConfined()) {
      int[] start = {ALLOCATION_PINNED, 0, LOCATION_DEVICE, device.ordinal()};
      long properties =
          arena.allocateFrom(JAVA_INT, Arrays.copyOf(start, POOL_PROPERTIES_INTS)).address();
      this.pool = CudaDriver.output(out -> device.call(cuMemPoolCreate, out, properties, 0, 0));
    }
    this.scratch = allocate(1);
  }

  /**
   * Puts a small operation on a stream, so that it gets its hardware queue before the user's own
   * launches race for one.
   */
  public void bindHardwareQueue(long otherStream) {
    device.callSerialized(cuMemsetD8Async, scratch, 0, 1, otherStream);
  }

  void grantPoolAccess(GpuContext peer) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment access =
          arena.allocateFrom(JAVA_INT, LOCATION_DEVICE, peer.ordinal(), ACCESS_READ_WRITE);
      device.call(cuMemPoolSetAccess, pool, access.address(), 1, 0);
    }
  }

  /** Allocates zeroed memory, and returns its address. */
  long allocate(long bytes) {
    long size = Math.max(bytes, 1);
    long address = CudaDriver.output(out -> allocateFromPool(out, size));
    try {
      clear(address, size);
      return address;
    } catch (RuntimeException e) {
      free(address);
      throw e;
    }
  }

  private void allocateFromPool(long out, long bytes) {
    callAllocator(bytes, cuMemAllocFromPoolAsync, out, bytes, pool, stream);
  }

  /** Calls a driver function that allocates {@code bytes} of GPU memory, and throws if it fails. */
  void callAllocator(long bytes, CudaDriver function, long... arguments) {
    int status = device.invoke(function, arguments);
    if (status == CudaDriver.OUT_OF_MEMORY) {
      throw Errors.cuda(device + " is out of memory: " + bytes + " bytes were asked for");
    }
    function.check(status);
  }

  void clear(long address, long bytes) {
    device.callSerialized(cuMemsetD8Async, address, 0, bytes, stream);
    synchronize();
  }

  /**
   * Frees memory that no kernel uses. This fails only in a broken context, where the memory is
   * already lost.
   */
  void free(long address) {
    device.invoke(cuMemFreeAsync, address, stream, 0, 0);
    // The pool can reuse the memory now, but returns it to the system only when a stream is
    // synchronised.
    if (!PeriodicThread.isCurrentThread()) {
      device.invoke(cuStreamSynchronize, stream, 0, 0, 0);
    }
  }

  /** Returns how much of the GPU's memory no process has allocated. */
  public long freeBytes() {
    return CudaDriver.output(
        free -> CudaDriver.output(total -> device.call(CudaDriver.cuMemGetInfo_v2, free, total)));
  }

  /** Whether the range is within one allocation on this GPU. */
  public boolean contains(long address, long bytes) {
    AllocationQuery query = AllocationQuery.forThisThread();
    AllocationInfo first = query.describe(address);
    AllocationInfo last = query.describe(address + bytes - 1);
    return first.ordinal() == device.ordinal() && first.start() == last.start();
  }

  /** Whether this GPU's kernels may read and write an address, whichever GPU holds it. */
  public boolean canAccess(long address) {
    return CudaDriver.output(
            out -> device.invoke(cuPointerGetAttribute, out, POINTER_ACCESS_FLAGS, address, 0))
        == ACCESS_READ_WRITE;
  }

  public void upload(MemorySegment source, long target) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment chunk = arena.allocate(Math.min(source.byteSize(), CHUNK_BYTES));
      for (long at = 0; at < source.byteSize(); at += CHUNK_BYTES) {
        long bytes = Math.min(source.byteSize() - at, CHUNK_BYTES);
        MemorySegment.copy(source, at, chunk, 0, bytes);
        copy(chunk.address(), target + at, bytes);
      }
    }
  }

  public void download(long source, MemorySegment target) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment chunk = arena.allocate(Math.min(target.byteSize(), CHUNK_BYTES));
      for (long at = 0; at < target.byteSize(); at += CHUNK_BYTES) {
        long bytes = Math.min(target.byteSize() - at, CHUNK_BYTES);
        copy(source + at, chunk.address(), bytes);
        MemorySegment.copy(chunk, 0, target, at, bytes);
      }
    }
  }

  /** Copies between two ranges of GPU memory, which may overlap. */
  public void move(long source, long target, long bytes) {
    if (Math.abs(source - target) >= bytes) {
      copy(source, target, bytes);
    } else if (source != target) {
      long temporary = allocate(bytes);
      try {
        copy(source, temporary, bytes);
        copy(temporary, target, bytes);
      } finally {
        free(temporary);
      }
    }
  }

  private void copy(long source, long target, long bytes) {
    if (bytes > 0) {
      device.callSerialized(cuMemcpyAsync, target, source, bytes, stream);
      synchronize();
    }
  }

  private void synchronize() {
    device.call(cuStreamSynchronize, stream, 0, 0, 0);
  }
}
