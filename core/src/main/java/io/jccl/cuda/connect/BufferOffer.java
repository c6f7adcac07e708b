package io.jccl.cuda.connect;

import io.jccl.cuda.connect.IpcMessageRouter.IpcTopic;
import io.jccl.cuda.driver.DeviceRegion;
import io.jccl.cuda.driver.ExportableAllocation;
import io.jccl.cuda.driver.GpuContext;
import io.jccl.cuda.driver.IpcMemory;
import io.jccl.cuda.driver.LegacyIpc;
import io.jccl.os.Errors;
import io.jccl.os.MemoryFile;
import io.jccl.peers.LocalMessage;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A rank's offer of an allocation to its local peers.
 *
 * @param start the allocation's address in its own process
 * @param file the memory's descriptor if jccl has allocated it
 * @param handle otherwise the words of its {@link LegacyIpc} handle
 */
record BufferOffer(
    int entry, long id, long start, long bytes, @Nullable MemoryFile file, List<Long> handle) {
  private static final int FIRST_HANDLE_WORD = 5;

  static BufferOffer of(GpuContext device, ExportedAllocation allocation, int entry, long id) {
    ExportableAllocation own = allocation.own;
    return new BufferOffer(
        entry,
        id,
        allocation.start,
        allocation.bytes,
        own == null ? null : own.duplicateFile(),
        own == null ? LegacyIpc.export(device, allocation.start) : List.of());
  }

  /** Reads an offer. The message still owns the file. */
  static BufferOffer from(LocalMessage message) {
    List<Long> words = message.words();
    return new BufferOffer(
        words.get(1).intValue(),
        words.get(2),
        words.get(3),
        words.get(4),
        message.file(),
        words.subList(FIRST_HANDLE_WORD, words.size()));
  }

  /** Returns the offer as a message, which takes over the file. */
  LocalMessage message() {
    List<Long> words =
        new ArrayList<>(IpcTopic.OFFER.message(null, entry, id, start, bytes).words());
    words.addAll(handle);
    return new LocalMessage(words, file);
  }

  LocalMessage answer(IpcTopic topic) {
    return topic.message(null, entry, id);
  }

  /** Makes the memory accessible to a GPU of this process, until the result is closed. */
  DeviceRegion open(GpuContext device, GpuPeerInfo owner) {
    if (owner.isInThisProcess()) { // CUDA does not open a process's own handles.
      device.enablePeerAccess(GpuContext.open(owner.ordinal()));
      if (!device.memory().canAccess(start)) {
        throw Errors.cuda(device + " cannot access the memory");
      }
      return new DeviceRegion(start, bytes, () -> {});
    }
    return file != null
        ? IpcMemory.mapOnGpu(device, file, bytes)
        : LegacyIpc.open(device, handle, bytes);
  }
}
