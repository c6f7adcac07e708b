package io.jccl.cuda.connect;

import io.jccl.JcclException;
import io.jccl.cuda.driver.DeviceRegion;
import io.jccl.cuda.driver.GpuContext;
import io.jccl.cuda.driver.IpcMemory;
import io.jccl.memory.CleanupStack;
import io.jccl.os.Errors;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Moves one rank's workspace to host memory, and back. All ranks do so together, while none of
 * their kernels runs. The copy keeps all flags and unreceived messages. Kernels find the workspace
 * through the device comm and the endpoints, so graphs still replay if it comes back at another
 * address.
 *
 * <p>If a rank lacks memory, all ranks stay as they were and return an error. A thrown exception
 * means that the ranks are out of step.
 */
public final class GpuMemoryOffload {
  private final GpuContext device;
  private final GpuConnections connections;
  private final Workspace workspace;
  private final DeviceCommMemory commMemory;
  private final CleanupStack hostCleanup = new CleanupStack();
  private MemorySegment saved = MemorySegment.NULL;

  /**
   * An area in pinned memory, or 0 if the rank has no graph. A replay fails while the workspace is
   * away, but even a failing kernel polls flags and writes some, which it then does here.
   */
  private long placeholder;

  public GpuMemoryOffload(
      GpuContext device,
      GpuConnections connections,
      DeviceCommMemory commMemory,
      CleanupStack cleanup) {
    this.device = device;
    this.connections = connections;
    this.commMemory = commMemory;
    workspace = connections.workspace;
    cleanup.add(hostCleanup::close);
  }

  /** Returns the size of the GPU memory that {@link #offload} frees. */
  public long suspendableBytes() {
    return workspace.gpuBytes() + commMemory.scratchBytes();
  }

  /** Returns the size of the device comm and the table of mappings, which stay on the GPU. */
  public long persistentBytes() {
    return commMemory.persistentBytes() + connections.bufferRegistry.tableBytes();
  }

  /** Saves the workspace and frees it. Returns null if it has done so. */
  public @Nullable JcclException offload(boolean hasGraph, BootstrapExchange exchange) {
    JcclException own = attempt(() -> allocateOnHost(hasGraph));
    // After this exchange, no peer's kernel writes to this rank's region any more.
    JcclException error = errorOfAnyRank(own, "suspend", exchange);
    if (error != null) {
      hostCleanup.close();
      return error;
    }
    device.memory().download(workspace.gpuRegion(), saved);
    commMemory.setKernelsFail(true);
    workspace.freeGpuMemory(placeholder);
    commMemory.updateWorkspaceAddresses();
    return null;
  }

  private void allocateOnHost(boolean hasGraph) {
    saved = hostCleanup.own(Arena.ofShared(), Arena::close).allocate(workspace.gpuBytes());
    placeholder = 0;
    if (hasGraph) {
      try (IpcMemory area = IpcMemory.onHost(device, workspace.areaLayout.bytes())) {
        placeholder = hostCleanup.own(area.region(), DeviceRegion::close).address;
      }
    }
  }

  /**
   * Allocates the workspace again and fills it. Returns null if it has done so. No rank may launch
   * a kernel until all have returned.
   */
  public @Nullable JcclException restore(BootstrapExchange exchange) {
    JcclException error;
    try {
      error = allocateAndShare(exchange);
    } catch (RuntimeException e) {
      workspace.freeGpuMemory(placeholder);
      throw e;
    }
    if (error != null) {
      workspace.freeGpuMemory(placeholder);
      return error;
    }
    device.memory().upload(saved, workspace.gpuRegion());
    commMemory.updateWorkspaceAddresses();
    commMemory.setKernelsFail(false);
    hostCleanup.close();
    return null;
  }

  private @Nullable JcclException allocateAndShare(BootstrapExchange exchange) {
    List<IpcMemory> region = new ArrayList<>();
    try {
      JcclException own =
          attempt(
              () -> {
                region.add(workspace.allocateOnGpu(workspace.gpuBytes()));
                commMemory.allocateScratch();
              });
      JcclException error = errorOfAnyRank(own, "resume", exchange);
      if (error != null) {
        return error;
      }
      List<JcclException> unmapped = new ArrayList<>();
      workspace.shareGpuRegions(region.getFirst(), (_, cause) -> unmapped.add(cause), exchange);
      return errorOfAnyRank(unmapped.isEmpty() ? null : unmapped.getFirst(), "resume", exchange);
    } finally {
      region.forEach(IpcMemory::close);
    }
  }

  private static @Nullable JcclException attempt(Runnable allocation) {
    try {
      allocation.run();
      return null;
    } catch (JcclException e) {
      return e;
    } catch (OutOfMemoryError e) {
      return Errors.system("the host is out of memory: " + e.getMessage());
    }
  }

  /** Tells all ranks whether a step has failed here. Returns null if it has failed nowhere. */
  private static @Nullable JcclException errorOfAnyRank(
      @Nullable JcclException own, String action, BootstrapExchange exchange) {
    List<long[]> codes = exchange.allGather(own == null ? 0 : own.code());
    if (own != null) {
      return new JcclException(own.code(), "cannot " + action + ": " + own.getMessage());
    }
    for (int rank = 0; rank < codes.size(); rank++) {
      int code = (int) codes.get(rank)[0];
      if (code != 0) {
        return new JcclException(
            code, "cannot " + action + ": rank " + rank + " could not get the memory for it");
      }
    }
    return null;
  }
}
