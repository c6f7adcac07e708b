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
final class LastSequenceMap<K> {
  private final Map<K, long[]> latest = new HashMap<>();

  boolean contains(K key) {
    return latest.containsKey(key);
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
    latest.computeIfAbsent(key, _ -> new long[1])[0] = sequence;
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
    latest.entrySet().removeIf(entry -> test.test(entry.getKey(), entry.getValue()[0]));
  }
}
