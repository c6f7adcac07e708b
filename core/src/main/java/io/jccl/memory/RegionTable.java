package io.jccl.memory;

import java.util.Arrays;
import java.util.List;
import java.util.SortedMap;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/**
 * A thread-safe map from keys to regions. Every call on a shared buffer looks a region up, so a
 * look-up neither locks nor boxes the key: it searches a sorted snapshot, which is rebuilt after a
 * change.
 */
public final class RegionTable {
  @SuppressWarnings("ArrayRecordComponent")
  private record RegionSnapshot(long[] keys, Region[] regions) {}

  private final SortedMap<Long, Region> regions = new TreeMap<>();
  private volatile @Nullable RegionSnapshot snapshot;

  public @Nullable Region get(long key) {
    RegionSnapshot current = snapshot;
    if (current == null) {
      current = rebuildSnapshot();
    }
    int position = Arrays.binarySearch(current.keys, key);
    return position < 0 ? null : current.regions[position];
  }

  /**
   * Adds a region and rebuilds the snapshot at once, so that only the first call on a new buffer
   * allocates.
   */
  public synchronized void put(long key, Region region) {
    regions.put(key, region);
    rebuildSnapshot();
  }

  public synchronized @Nullable Region remove(long key) {
    snapshot = null;
    return regions.remove(key);
  }

  /** Removes and returns the regions whose key is {@code minKey} or greater. */
  public synchronized List<Region> removeFrom(long minKey) {
    SortedMap<Long, Region> tail = regions.tailMap(minKey);
    List<Region> removed = List.copyOf(tail.values());
    tail.clear();
    snapshot = null;
    return removed;
  }

  public List<Region> removeAll() {
    return removeFrom(Long.MIN_VALUE);
  }

  private synchronized RegionSnapshot rebuildSnapshot() {
    long[] keys = new long[regions.size()];
    int position = 0;
    for (long key : regions.keySet()) {
      keys[position++] = key;
    }
    RegionSnapshot rebuilt = new RegionSnapshot(keys, regions.values().toArray(new Region[0]));
    snapshot = rebuilt;
    return rebuilt;
  }
}
