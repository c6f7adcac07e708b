package io.jccl.cuda;

import java.util.HashMap;
import java.util.Map;
import java.util.function.BiPredicate;
import java.util.function.ObjLongConsumer;
import org.jspecify.annotations.Nullable;

/**
 * Maps each key to the sequence number of its latest call. Updating an existing key allocates
 * nothing. It is not thread-safe.
 */
@SuppressWarnings("ReferenceEquality") // Equal keys that are not the same object are hashed.
final class LastSequenceMap<K> {
  private final Map<K, long[]> latest = new HashMap<>();

  // The entry that was put last, or null. Most calls use it again, and need no hashing.
  private @Nullable K recentKey;
  private long[] recentSequence = {};

  boolean contains(K key) {
    return key == recentKey || latest.containsKey(key);
  }

  boolean isEmpty() {
    return latest.isEmpty();
  }

  /** Returns the key's sequence number, or 0 if it has none. */
  long get(K key) {
    long[] sequence = latest.get(key);
    return sequence == null ? 0 : sequence[0];
  }

  void put(K key, long sequence) {
    if (key != recentKey) {
      recentSequence = latest.computeIfAbsent(key, _ -> new long[1]);
      recentKey = key;
    }
    recentSequence[0] = sequence;
  }

  void forEach(ObjLongConsumer<K> action) {
    latest.forEach((key, sequence) -> action.accept(key, sequence[0]));
  }

  /** Whether the test holds for every key other than {@code except}. */
  boolean allMatch(@Nullable K except, BiPredicate<K, Long> test) {
    for (Map.Entry<K, long[]> entry : latest.entrySet()) {
      if (!entry.getKey().equals(except) && !test.test(entry.getKey(), entry.getValue()[0])) {
        return false;
      }
    }
    return true;
  }

  void removeIf(BiPredicate<K, Long> test) {
    recentKey = null;
    latest.entrySet().removeIf(entry -> test.test(entry.getKey(), entry.getValue()[0]));
  }
}
