package io.jccl.transport;

import io.jccl.memory.FifoSlots;
import io.jccl.net.ConnectionManager.ConnectionId;
import io.jccl.plugin.PluginFifo;
import io.jccl.plugin.PluginTransport;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Moves a FIFO's messages through a network plug-in, from slot to slot. */
final class PluginSlotLink implements SlotLink {
  private final PluginTransport transport;
  private final ConnectionId connectionId;
  private final FifoSlots slots;
  private final Consumer<String> logTransport;
  private @Nullable PluginFifo fifo;

  PluginSlotLink(
      PluginTransport transport,
      ConnectionId connectionId,
      FifoSlots slots,
      Consumer<String> logTransport) {
    this.transport = transport;
    this.connectionId = connectionId;
    this.slots = slots;
    this.logTransport = logTransport;
    if (connectionId.isOutgoing()) {
      transport.connect(connectionId);
    }
  }

  @Override
  public boolean poll() {
    if (fifo == null) {
      fifo = transport.fifo(connectionId, slots);
      if (fifo == null) {
        return false;
      }
      logTransport.accept(fifo.transportName(slots.memory.isGpuBacked()));
    }
    return fifo.move();
  }

  /** A message is finished only once the plug-in has completed it. */
  @Override
  public boolean isFlushed() {
    return true;
  }
}
