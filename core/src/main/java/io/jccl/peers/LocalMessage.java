package io.jccl.peers;

import io.jccl.os.MemoryFile;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A few words, and perhaps a descriptor, that a rank hands to a neighbour. */
public record LocalMessage(List<Long> words, @Nullable MemoryFile file) implements AutoCloseable {
  public static final int MOST_WORDS = 64;

  /** Takes parcels over, and so closes them. It neither waits nor sends a parcel. */
  public interface Receiver {
    void receive(int fromSeat, LocalMessage message);
  }

  public LocalMessage {
    words = List.copyOf(words);
    if (words.isEmpty() || words.size() > MOST_WORDS) {
      throw new IllegalArgumentException(
          "a parcel has " + words.size() + " words; expected 1 to " + MOST_WORDS);
    }
  }

  /** The same, with a descriptor of its own. */
  LocalMessage copy() {
    return new LocalMessage(words, file == null ? null : file.duplicate());
  }

  @Override
  public void close() {
    if (file != null) {
      file.close();
    }
  }
}
