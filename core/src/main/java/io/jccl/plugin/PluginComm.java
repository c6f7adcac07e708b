package io.jccl.plugin;

import static java.util.Objects.requireNonNull;

import io.jccl.memory.Region;
import io.jccl.os.Errors;
import io.jccl.os.NetDevice;
import io.jccl.os.NetPluginContext;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * One end of a plug-in's connection, with its registered memory and its requests in flight.
 * Messages are numbered from 0, and complete in order. One that is received into GPU memory is
 * complete only after a flush, since the GPU might not see all of it before.
 */
final class PluginComm implements AutoCloseable {
  /** The number of requests in flight that every version of the interface allows. */
  static final int MAX_REQUESTS = 8;

  /** A registered range that starts at {@code address}. {@code handle} is the plug-in's. */
  record CommMemory(long address, long handle, boolean isOnGpu) {}

  private static final class Message {
    long request;
    long address;
    @Nullable CommMemory memory;

    /** The room of a receive, until it has arrived. */
    int bytes;
  }

  private final NetPluginContext context;
  private final long comm;
  private final boolean sends;
  private final List<CommMemory> registered = new ArrayList<>();
  private final List<Region> allocated = new ArrayList<>();
  private final Message[] messages = new Message[MAX_REQUESTS];
  private long posted;

  /** The number of messages that are complete except for their flush. */
  private long transferred;

  private long completed;

  PluginComm(NetPluginContext context, long comm, boolean sends) {
    this.context = context;
    this.comm = comm;
    this.sends = sends;
    Arrays.setAll(messages, _ -> new Message());
  }

  static int slotOf(long message) {
    return (int) (message % MAX_REQUESTS);
  }

  /** Allocates and registers host memory, which lasts until this comm is closed. */
  CommMemory allocate(long bytes) {
    allocated.add(Region.local(bytes));
    return register(allocated.getLast().address(), bytes);
  }

  /** Registers host memory until this comm is closed. */
  CommMemory register(long address, long bytes) {
    return add(address, context.register(comm, address, bytes, NetDevice.HOST_MEMORY), false);
  }

  CommMemory register(GpuSlab slab) {
    return add(slab.address(), slab.registerWith(context, comm), true);
  }

  private CommMemory add(long address, long handle, boolean isOnGpu) {
    registered.add(new CommMemory(address, handle, isOnGpu));
    return registered.getLast();
  }

  long posted() {
    return posted;
  }

  long completed() {
    return completed;
  }

  /** Returns the length of a complete message, until another is posted in its slot. */
  int lengthOf(long message) {
    return messages[slotOf(message)].bytes;
  }

  /** Starts to send or receive the next message. Returns false if that is not possible yet. */
  boolean post(CommMemory memory, long address, int bytes) {
    if (posted - completed == MAX_REQUESTS) {
      return false;
    }
    long request =
        sends
            ? context.send(comm, address, bytes, memory.handle)
            : context.receive(comm, address, bytes, memory.handle);
    if (request != 0) {
      Message message = messages[slotOf(posted++)];
      message.request = request;
      message.address = address;
      message.memory = memory;
      message.bytes = bytes;
    }
    return request != 0;
  }

  /** Counts the messages that have completed. */
  void test() {
    while (transferred < posted && hasTransferred(messages[slotOf(transferred)])) {
      transferred++;
    }
    while (completed < transferred && isFlushed(messages[slotOf(completed)])) {
      completed++;
    }
  }

  /** Tests a message's request, and replaces a complete one with a flush if that is needed. */
  private boolean hasTransferred(Message message) {
    int length = context.test(message.request);
    if (length == NetPluginContext.PENDING) {
      return false;
    }
    message.request = 0;
    if (!sends) {
      if (length > message.bytes) {
        throw Errors.system("it has received %d bytes into %d".formatted(length, message.bytes));
      }
      message.bytes = length;
      CommMemory memory = requireNonNull(message.memory);
      if (memory.isOnGpu && length > 0) {
        message.request = context.flush(comm, message.address, length, memory.handle);
      }
    }
    return true;
  }

  private boolean isFlushed(Message message) {
    return message.request == 0 || context.test(message.request) != NetPluginContext.PENDING;
  }

  @Override
  public void close() {
    try {
      registered.forEach(memory -> context.deregister(comm, memory.handle));
    } finally {
      context.closeComm(comm, sends);
    }
    allocated.forEach(Region::close); // After an error, the plug-in may still use this memory.
  }
}
