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
  enum IpcTopic {
    GPU_REGION,
    HOST_REGION,
    OFFER,
    ACCEPTANCE,
    WITHDRAWAL;

    static IpcTopic of(LocalMessage message) {
      return values()[message.words().getFirst().intValue()];
    }

    LocalMessage message(@Nullable MemoryFile file, long... words) {
      return new LocalMessage(
          LongStream.concat(LongStream.of(ordinal()), LongStream.of(words)).boxed().toList(), file);
    }
  }

  private record RegionKey(int localRank, IpcTopic topic) {}

  private final Map<RegionKey, LocalMessage> regions = new HashMap<>(); // guarded by this
  private @Nullable IpcRegistry ipcRegistry; // guarded by this
  private boolean closed; // guarded by this

  synchronized void receive(int localRank, LocalMessage message) {
    IpcTopic topic = IpcTopic.of(message);
    boolean isRegion = topic == IpcTopic.GPU_REGION || topic == IpcTopic.HOST_REGION;
    if (isRegion && !closed) {
      regions.put(new RegionKey(localRank, topic), message);
    } else if (!isRegion && ipcRegistry != null) {
      ipcRegistry.receive(localRank, message);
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
  synchronized @Nullable LocalMessage find(int localRank, IpcTopic topic) {
    return regions.get(new RegionKey(localRank, topic));
  }

  /** Closes the region messages that have arrived, and discards any later ones. */
  @Override
  public synchronized void close() {
    closed = true;
    regions.values().forEach(LocalMessage::close);
    regions.clear();
  }
}
