package io.jccl.os;

import io.jccl.os.VerbsAbi.Field;
import io.jccl.os.VerbsAbi.Struct;
import java.lang.foreign.Arena;

/**
 * Waits with {@code poll} for native descriptors to be readable. Java's selectors cannot watch such
 * descriptors.
 */
public final class Poll implements AutoCloseable {
  private final Arena arena = Arena.ofAuto();
  private final long counter = arena.allocate(Long.BYTES, Long.BYTES).address();
  private final int count;
  private final long entries;
  private final int eventFd;

  /** Makes room for {@code count} descriptors, none of which is watched yet. */
  public Poll(int count) {
    this.count = count;
    entries = Struct.POLLFD.allocate(arena, count + 1);
    eventFd = (int) Ibv.EVENTFD.call(0, VerbsAbi.EFD_CLOEXEC);
    if (eventFd < 0) {
      throw Errors.system("cannot make an eventfd; raise the limit with ulimit -n");
    }
    for (int i = 0; i <= count; i++) {
      Field.POLL_FD.set(Struct.POLLFD.at(entries, i), i < count ? -1 : eventFd);
      Field.POLL_EVENTS.set(Struct.POLLFD.at(entries, i), VerbsAbi.POLLIN);
    }
  }

  /**
   * Waits until a descriptor is readable or {@link #wake} is called, for at most {@code millis}. A
   * negative time means no limit.
   */
  public void await(int millis) {
    Libc.POLL.orThrow(Libc.POLL.call(entries, count + 1, millis), "wait for RDMA events");
    if (isReady(count)) {
      Ibv.EVENTFD_READ.call(eventFd, counter);
    }
  }

  /**
   * Returns whether the last wait found that reading the descriptor at this index would not block.
   */
  public boolean isReady(int index) {
    return Field.POLL_REVENTS.getInt(Struct.POLLFD.at(entries, index)) != 0;
  }

  /** Starts to watch a descriptor, at this index. */
  public void watch(int index, int descriptor) {
    Field.POLL_FD.set(Struct.POLLFD.at(entries, index), descriptor);
  }

  /** Stops watching the descriptor at this index. */
  public void ignore(int index) {
    watch(index, -1);
  }

  /** Ends the current or the next wait. Any thread may call this. */
  public void wake() {
    Ibv.EVENTFD_WRITE.call(eventFd, 1);
  }

  @Override
  public void close() {
    Libc.CLOSE.call(eventFd);
  }
}
