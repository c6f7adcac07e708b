package io.jccl.cuda;

import java.util.IdentityHashMap;
import java.util.function.BiPredicate;
import java.util.function.ObjLongConsumer;

/**
 * The ticket of the latest call for each key. Updating a key allocates nothing. Not thread-safe.
 */
final class Tickets<K> {
  private final IdentityHashMap<K, long[]> latest = new IdentityHashMap<>();

  boolean contains(K key) {
    return latest.containsKey(key);
  }

  boolean isEmpty() {
    return latest.isEmpty();
  }

  void put(K key, long ticket) {
    latest.computeIfAbsent(key, _ -> new long[1])[0] = ticket;
  }

  void forEach(ObjLongConsumer<K> action) {
    latest.forEach((key, ticket) -> action.accept(key, ticket[0]));
  }

  void removeIf(BiPredicate<K, Long> test) {
    latest.entrySet().removeIf(entry -> test.test(entry.getKey(), entry.getValue()[0]));
  }
}
