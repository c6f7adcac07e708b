package io.jccl.plugin;

import static io.jccl.memory.FifoSlots.HEADER_BYTES;
import static java.util.Objects.requireNonNull;

import io.jccl.memory.FifoSlots;
import io.jccl.net.Connection;
import io.jccl.os.NetPluginContext;
import io.jccl.plugin.PluginComm.CommMemory;
import org.jspecify.annotations.Nullable;

/**
 * One end of a GPU's FIFO, whose data the plug-in moves from slot to slot without a copy.
 *
 * <p>Each message is a fixed number of the plug-in's messages, called parts, so the receiver can
 * post them before it knows the length. The data takes one part, unless a slot is longer than the
 * plug-in allows. The header comes last, so an empty part in its place, as the end of the
 * connection brings, never passes for a message.
 */
public final class PluginFifo extends PluginConnection {
  private @Nullable FifoSlots slots;
  private @Nullable GpuSlab slab;
  private @Nullable CommMemory data;
  private @Nullable CommMemory headers;

  /** The number of messages that the proxy has offered, and that have completed. */
  private long offered;

  private long done;

  /** Whether all further parts are the empty ones that end the connection. */
  private boolean hasEnded;

  PluginFifo(NetPluginContext context, PluginRoute route, Connection socket, boolean sends) {
    super(context, route, socket, sends, Integer.MAX_VALUE);
  }

  /** Sets the slots, which are in {@code slab} or else in pinned host memory. */
  void attach(FifoSlots slots, @Nullable GpuSlab slab) {
    synchronized (context) {
      this.slots = slots;
      this.slab = slab;
    }
  }

  /** Advances the offered messages, and finishes those that it can. Returns whether any moved. */
  public boolean move() {
    synchronized (context) {
      FifoSlots own = requireNonNull(slots);
      long before = progress() + own.finished();
      offered = own.offered();
      tryAdvance();
      while (own.finished() < done) {
        if (!sends) {
          own.copyHeaderFrom(own.finished() + 1, headerOf(own.finished() + 1));
        }
        own.finishNext();
      }
      boolean moved = progress() + own.finished() != before;
      if (!moved && done < offered) {
        reportLoss();
      }
      return moved;
    }
  }

  @Override
  void prepareInBackground(PluginComm open) {
    if (data == null && slots != null) {
      headers = open.allocate((long) FifoSlots.COUNT * HEADER_BYTES);
      data =
          slab != null
              ? open.register(slab)
              : open.register(slots.memory.start(), slots.memory.bytes());
    }
  }

  @Override
  void advance(PluginComm open) {
    if (data == null) {
      return;
    }
    int parts = Math.ceilDiv(requireNonNull(slots).slotBytes, messageBytes()) + 1;
    open.test();
    while (!hasEnded && open.completed() >= (done + 1) * parts) {
      hasEnded = open.lengthOf((done + 1) * parts - 1) != HEADER_BYTES;
      done += hasEnded ? 0 : 1;
    }
    long limit = offered * parts;
    if (isEnding()) {
      limit = sends ? finalCount() : Math.min(limit, finalCount());
    }
    boolean isAccepted = true;
    while (isAccepted && open.posted() < limit) {
      isAccepted = post(open, open.posted() / parts + 1, (int) (open.posted() % parts), parts);
    }
  }

  private boolean post(PluginComm open, long number, int part, int parts) {
    FifoSlots own = requireNonNull(slots);
    if (sends && isEnding()) {
      return open.post(requireNonNull(headers), headerOf(number), 0);
    }
    if (part == parts - 1) {
      if (sends) {
        own.copyHeaderTo(number, headerOf(number));
      }
      return open.post(requireNonNull(headers), headerOf(number), HEADER_BYTES);
    }
    long start = (long) part * messageBytes();
    int bytes = Math.clamp((sends ? own.length(number) : own.slotBytes) - start, 0, messageBytes());
    return open.post(
        requireNonNull(data), own.memory.start() + own.offsetOf(number) + start, bytes);
  }

  private long headerOf(long number) {
    return requireNonNull(headers).address() + (long) FifoSlots.indexOf(number) * HEADER_BYTES;
  }

  @Override
  boolean isExhausted() {
    return sends ? completed() >= ownCount() : hasCompletedAll();
  }
}
