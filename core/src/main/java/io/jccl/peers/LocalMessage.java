package io.jccl.peers;

import io.jccl.os.MemoryFile;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A message to a local peer: a few 64-bit words, and optionally a file descriptor. */
public record LocalMessage(List<Long> words, @Nullable MemoryFile file) implements AutoCloseable {
  public static final int MAX_WORDS = 64;

  /** Takes ownership of incoming messages, and must close them. It must not block or send. */
  public interface LocalMessageReceiver {
    void receive(int fromLocalRank, LocalMessage message);
  }

  public LocalMessage {
    words = List.copyOf(words);
    if (words.isEmpty() || words.size() > MAX_WORDS) {
      throw new IllegalArgumentException(
          "a local message has " + words.size() + " words; expected 1 to " + MAX_WORDS);
    }
  }

  /** Returns a copy of this message with a duplicate of the descriptor. */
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
