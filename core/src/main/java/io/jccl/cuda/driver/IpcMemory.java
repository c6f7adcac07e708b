package io.jccl.cuda.driver;

import static io.jccl.cuda.driver.CudaDriver.cuMemAddressFree;
import static io.jccl.cuda.driver.CudaDriver.cuMemAddressReserve;
import static io.jccl.cuda.driver.CudaDriver.cuMemCreate;
import static io.jccl.cuda.driver.CudaDriver.cuMemExportToShareableHandle;
import static io.jccl.cuda.driver.CudaDriver.cuMemGetAllocationGranularity;
import static io.jccl.cuda.driver.CudaDriver.cuMemGetHandleForAddressRange;
import static io.jccl.cuda.driver.CudaDriver.cuMemHostRegister_v2;
import static io.jccl.cuda.driver.CudaDriver.cuMemHostUnregister;
import static io.jccl.cuda.driver.CudaDriver.cuMemImportFromShareableHandle;
import static io.jccl.cuda.driver.CudaDriver.cuMemMap;
import static io.jccl.cuda.driver.CudaDriver.cuMemRelease;
import static io.jccl.cuda.driver.CudaDriver.cuMemSetAccess;
import static io.jccl.cuda.driver.CudaDriver.cuMemUnmap;
import static java.lang.foreign.ValueLayout.JAVA_INT;

import io.jccl.os.MemoryFile;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.function.BiFunction;
import org.jspecify.annotations.Nullable;

/**
 * Zeroed memory that other processes can map. Closing this object closes the file, but leaves the
 * region mapped.
 *
 * @param file the memory's file descriptor, or null if only this process will use the memory
 */
public record IpcMemory(DeviceRegion region, @Nullable MemoryFile file) implements AutoCloseable {
  private static final int HANDLE_IS_DESCRIPTOR = 1;
  private static final int RANGE_IS_DMA_BUF = 1;

  private static final int RDMA_WITH_VIRTUAL_MEMORY = 110;

  public static IpcMemory onGpu(GpuContext device, long minBytes) {
    return create(
        device, device.ordinal(), minBytes, (handle, region) -> export(device, handle, region));
  }

  /**
   * Allocates GPU memory that is neither shared nor zeroed, which takes no work on a stream. NICs
   * can access it like that from {@link #onGpu}.
   */
  public static DeviceRegion unshared(GpuContext device, long minBytes) {
    return unsharedOn(device.ordinal(), device, minBytes);
  }

  /**
   * Like {@link #unshared}, but on the GPU with this ordinal, to which a device has peer access.
   */
  public static DeviceRegion unsharedOn(int ordinal, GpuContext device, long minBytes) {
    return create(device, ordinal, minBytes, (_, region) -> region);
  }

  private static <T> T create(
      GpuContext device,
      int ordinal,
      long minBytes,
      BiFunction<Long, DeviceRegion, T> fromHandleAndRegion) {
    try (Arena arena = Arena.ofConfined()) {
      long properties = properties(device, ordinal, arena);
      long granularity =
          CudaDriver.output(out -> device.call(cuMemGetAllocationGranularity, out, properties));
      long bytes = Math.ceilDiv(minBytes, granularity) * granularity;
      long handle =
          CudaDriver.output(
              out -> device.memory().callAllocator(minBytes, cuMemCreate, out, bytes, properties));
      try {
        return fromHandleAndRegion.apply(handle, map(device, handle, bytes));
      } finally {
        device.invoke(cuMemRelease, handle); // The mapping and the file keep the memory alive.
      }
    }
  }

  /** Builds a {@code CUmemAllocationProp}, and returns its address. */
  private static long properties(GpuContext device, int ordinal, Arena arena) {
    int[] fields = new int[8];
    fields[0] = GpuMemory.ALLOCATION_PINNED;
    fields[1] = HANDLE_IS_DESCRIPTOR;
    fields[2] = GpuMemory.LOCATION_DEVICE;
    fields[3] = ordinal;
    fields[6] = device.attribute(RDMA_WITH_VIRTUAL_MEMORY) << 8;
    return arena.allocateFrom(JAVA_INT, fields).address();
  }

  private static IpcMemory export(GpuContext device, long handle, DeviceRegion region) {
    try {
      device.memory().clear(region.address, region.bytes);
      long descriptor =
          CudaDriver.output(
              out -> device.call(cuMemExportToShareableHandle, out, handle, HANDLE_IS_DESCRIPTOR));
      return new IpcMemory(region, MemoryFile.adopt((int) descriptor));
    } catch (RuntimeException e) {
      region.close();
      throw e;
    }
  }

  /** Maps memory that {@link #onGpu} has allocated in another process. */
  public static DeviceRegion mapOnGpu(GpuContext device, MemoryFile file, long bytes) {
    long handle =
        CudaDriver.output(
            out ->
                device.call(
                    cuMemImportFromShareableHandle, out, file.descriptor(), HANDLE_IS_DESCRIPTOR));
    try {
      return map(device, handle, bytes);
    } finally {
      device.invoke(cuMemRelease, handle);
    }
  }

  private static DeviceRegion map(GpuContext device, long handle, long bytes) {
    long address = CudaDriver.output(out -> device.call(cuMemAddressReserve, out, bytes));
    Runnable unmap =
        () -> {
          device.invoke(cuMemUnmap, address, bytes);
          device.invoke(cuMemAddressFree, address, bytes);
        };
    DeviceRegion region =
        new DeviceRegion(address, bytes, () -> device.deferredCleanup.whenIdle(unmap));
    try {
      device.call(cuMemMap, address, bytes, 0, handle);
      grantAccess(device, device.ordinal(), region);
      return region;
    } catch (RuntimeException e) {
      region.close();
      throw e;
    }
  }

  /** Lets the GPU with this ordinal read and write a region from {@link #onGpu}. */
  public static void grantAccess(GpuContext device, int ordinal, DeviceRegion region) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment access =
          arena.allocateFrom(
              JAVA_INT, GpuMemory.LOCATION_DEVICE, ordinal, GpuMemory.ACCESS_READ_WRITE);
      device.call(cuMemSetAccess, region.address, region.bytes, access.address(), 1);
    }
  }

  /**
   * Returns the dma-buf through which a NIC accesses a region from {@link #onGpu}, or null if CUDA
   * cannot export one.
   */
  public static @Nullable MemoryFile dmaBuf(GpuContext device, DeviceRegion region) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment out = arena.allocate(JAVA_INT);
      int status =
          device.invoke(
              cuMemGetHandleForAddressRange,
              out.address(),
              region.address,
              region.bytes,
              RANGE_IS_DMA_BUF);
      return status == CudaDriver.SUCCESS ? MemoryFile.adopt(out.get(JAVA_INT, 0)) : null;
    }
  }

  public static IpcMemory onHost(GpuContext device, long bytes) {
    MemoryFile file = MemoryFile.create(bytes);
    try {
      return new IpcMemory(mapOnHost(device, file), file);
    } catch (RuntimeException e) {
      file.close();
      throw e;
    }
  }

  /** Maps and pins memory that {@link #onHost} has allocated. */
  public static DeviceRegion mapOnHost(GpuContext device, MemoryFile file) {
    Arena arena = Arena.ofShared();
    try {
      MemorySegment memory = file.map(arena, true);
      device.call(
          cuMemHostRegister_v2,
          memory.address(),
          memory.byteSize(),
          PinnedMemoryPool.PORTABLE_AND_MAPPED);
      Runnable unmap =
          () -> {
            device.invoke(cuMemHostUnregister, memory.address());
            arena.close();
          };
      return new DeviceRegion(
          memory.address(), memory.byteSize(), () -> device.deferredCleanup.whenIdle(unmap));
    } catch (RuntimeException e) {
      arena.close();
      throw e;
    }
  }

  @Override
  public void close() {
    if (file != null) {
      file.close();
    }
  }
}
