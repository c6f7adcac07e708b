package io.jccl.cuda;

import io.jccl.os.MemoryFile;
import io.jccl.peers.LocalMessage;
import java.util.HashMap;
import java.util.Map;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/**
 * Routes the messages that come from GPU ranks in other processes on this machine. It keeps FIFO
 * regions for init, and passes all other messages to the {@link IpcRegistry}.
 */
final class IpcMessageRouter implements AutoCloseable {
  /** The type of a message, which is its first word. */
  enum Topic {
    GPU_WINDOW,
    HOST_WINDOW,
    OFFER,
    ACCEPTANCE,
    WITHDRAWAL;

    static Topic of(LocalMessage message) {
      return values()[message.words().getFirst().intValue()];
    }

    LocalMessage message(@Nullable MemoryFile file, long... words) {
      return new LocalMessage(
          LongStream.concat(LongStream.of(ordinal()), LongStream.of(words)).boxed().toList(), file);
    }
  }

  private record Key(int seat, Topic topic) {}

  private final Map<Key, LocalMessage> windows = new HashMap<>(); // guarded by this
  private @Nullable IpcRegistry ipcRegistry; // guarded by this
  private boolean closed; // guarded by this

  synchronized void receive(int seat, LocalMessage message) {
    Topic topic = Topic.of(message);
    boolean isWindow = topic == Topic.GPU_WINDOW || topic == Topic.HOST_WINDOW;
    if (isWindow && !closed) {
      windows.put(new Key(seat, topic), message);
    } else if (!isWindow && ipcRegistry != null) {
      ipcRegistry.receive(seat, message);
    } else {
      message.close();
    }
  }

  synchronized void forwardTo(IpcRegistry ipcRegistry) {
    this.ipcRegistry = ipcRegistry;
  }

  /**
   * Returns the message with a peer's region, or null if it has not arrived. The router still owns
   * the message.
   */
  synchronized @Nullable LocalMessage find(int seat, Topic topic) {
    return windows.get(new Key(seat, topic));
  }

  /** Closes the region messages that have arrived, and discards any later ones. */
  @Override
  public synchronized void close() {
    closed = true;
    windows.values().forEach(LocalMessage::close);
    windows.clear();
  }
}
