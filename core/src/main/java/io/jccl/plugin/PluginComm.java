package io.jccl.plugin;

import io.jccl.os.Errors;
import io.jccl.os.NetDevice;
import io.jccl.os.NetPluginContext;
import java.util.ArrayList;
import java.util.List;

/**
 * One end of a plug-in's connection, with its registrations and its requests in flight. Messages
 * are numbered from 0, and complete in order.
 */
final class PluginComm implements AutoCloseable {
  /** The number of requests in flight that every version of the interface allows. */
  static final int MAX_REQUESTS = 8;

  private final NetPluginContext context;
  private final long comm;
  private final boolean sends;
  private final List<Long> registrations = new ArrayList<>();
  private final long[] requests = new long[MAX_REQUESTS];

  /** The room of each receive in flight, and then the length of its message. */
  private final int[] lengths = new int[MAX_REQUESTS];

  private long posted;
  private long completed;

  PluginComm(NetPluginContext context, long comm, boolean sends) {
    this.context = context;
    this.comm = comm;
    this.sends = sends;
  }

  static int slotOf(long message) {
    return (int) (message % MAX_REQUESTS);
  }

  /** Registers host memory until this comm is closed. */
  long register(long address, long bytes) {
    registrations.add(context.register(comm, address, bytes, NetDevice.HOST_MEMORY));
    return registrations.getLast();
  }

  long posted() {
    return posted;
  }

  long completed() {
    return completed;
  }

  /** Returns the length of a received message, until another is posted in its slot. */
  int lengthOf(long message) {
    return lengths[slotOf(message)];
  }

  /** Starts to send or receive the next message. Returns false if that is not possible yet. */
  boolean post(long address, int bytes, long registration) {
    if (posted - completed == MAX_REQUESTS) {
      return false;
    }
    long request =
        sends
            ? context.send(comm, address, bytes, registration)
            : context.receive(comm, address, bytes, registration);
    if (request != 0) {
      requests[slotOf(posted)] = request;
      lengths[slotOf(posted++)] = bytes;
    }
    return request != 0;
  }

  /** Counts the messages that have completed. */
  void test() {
    for (; completed < posted; completed++) {
      int slot = slotOf(completed);
      int length = context.test(requests[slot]);
      if (length == NetPluginContext.PENDING) {
        return;
      }
      if (!sends && length > lengths[slot]) {
        throw Errors.system("it received %d bytes into %d".formatted(length, lengths[slot]));
      }
      lengths[slot] = length;
    }
  }

  @Override
  public void close() {
    try {
      registrations.forEach(registration -> context.deregister(comm, registration));
    } finally {
      context.closeComm(comm, sends);
    }
  }
}
