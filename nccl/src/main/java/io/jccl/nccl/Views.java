package io.jccl.nccl;

import io.jccl.CudaDevice;
import io.jccl.CudaStream;
import io.jccl.DataType;
import io.jccl.memory.HostBuffer;
import io.jccl.memory.View;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Turns one communicator's pointers and stream handles into the API's objects. It keeps the latest,
 * since programs repeat their calls and making one asks CUDA. For one thread at a time.
 */
final class Views {
  private static final int SLOT_BITS = 8;
  private static final int MOST_STREAMS = 256;

  private final @Nullable CudaDevice device;
  private final @Nullable View[] views = new View[1 << SLOT_BITS];
  private final Map<Long, CudaStream> streams = new HashMap<>();
  private @Nullable CudaStream lastStream;
  private long lastHandle;
  private long frees;

  /** Whether the last pointer was the host's. The next is first taken for one of the same kind. */
  private boolean onHost;

  Views(@Nullable CudaDevice device) {
    this.device = device;
  }

  View of(long address, String name, DataType type, long count) {
    if (frees != Memory.frees()) {
      frees = Memory.frees();
      Arrays.fill(views, null);
    }
    int slot = (int) (((address + count) * 0x9e3779b97f4a7c15L) >>> (Long.SIZE - SLOT_BITS));
    View view = views[slot];
    boolean known =
        view != null && view.start() == address && view.count() == count && view.type() == type;
    // The GPU may have been given an address that the host has freed.
    if (view == null || !known || (!view.isOnGpu() && device != null)) {
      view = make(count == 0 ? 0 : Pointers.present(address, name), name, type, count);
      views[slot] = view;
    }
    return view;
  }

  /** An empty transfer has no memory to go by, so it takes the GPU's way if there is one. */
  private View make(long address, String name, DataType type, long count) {
    if (device != null && (count == 0 || !onHost || Interop.deviceOf(address) >= 0)) {
      try {
        View view = (View) Interop.view(device, address, type, count);
        onHost = false;
        return view;
      } catch (IllegalArgumentException e) {
        if (Interop.deviceOf(address) >= 0) {
          throw e;
        }
      }
    }
    onHost = true;
    return HostBuffer.of(Pointers.bytes(address, name, View.bytesOf(type, count)), type);
  }

  /** Null where there is no GPU. */
  @Nullable CudaStream stream(long handle) {
    if (device != null && (lastStream == null || handle != lastHandle)) {
      if (streams.size() == MOST_STREAMS) {
        streams.clear();
      }
      lastStream = streams.computeIfAbsent(handle, device::wrapStream);
      lastHandle = handle;
    }
    return lastStream;
  }
}
