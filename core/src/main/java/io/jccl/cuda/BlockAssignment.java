package io.jccl.cuda;

import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;

/**
 * Groups the work items of one launch into chains, and divides the launch's thread blocks among the
 * chains. The items of a chain run in order, and different chains run concurrently.
 */
final class BlockAssignment {
  private final GridSizer gridSizer;

  /** The first item of each chain. The kernel's array has these first, and then all other items. */
  private final List<KernelWork> heads = new ArrayList<>();

  private final List<KernelWork> rest = new ArrayList<>();
  private final List<KernelWork> tails = new ArrayList<>();

  /** For each chain, its index in {@code chainHeads} plus one, or 0 if the chain is empty. */
  private final int[] places;

  private final long[] longestLaps;

  BlockAssignment(GridSizer gridSizer) {
    this.gridSizer = gridSizer;
    places = new int[4 * gridSizer.ranks()];
    longestLaps = new long[places.length];
  }

  void add(KernelWork work) {
    work.next = 0;
    if (places[work.strand] == 0) {
      heads.add(work);
      tails.add(work);
      places[work.strand] = heads.size();
      longestLaps[work.strand] = 0;
    } else {
      rest.add(work);
      tails.set(places[work.strand] - 1, work).next = rest.size();
    }
    if (!work.onlyLends()) {
      longestLaps[work.strand] = Math.max(longestLaps[work.strand], work.chunkLayout.lapBytes());
    }
  }

  int count() {
    return heads.size();
  }

  int jobCount() {
    return heads.size() + rest.size();
  }

  KernelWork lastOf(int strand) {
    return tails.get(strand);
  }

  boolean uses(int lane) {
    for (int i = 0; i < count(); i++) {
      if (heads.get(i).lane == lane) {
        return true;
      }
    }
    return false;
  }

  /**
   * Gives each work item its thread blocks, out of the number that is available. Returns the most
   * blocks that any item got.
   */
  int share(int room) {
    int busy = 0;
    for (int i = 0; i < count(); i++) {
      busy += longestLaps[heads.get(i).strand] > 0 ? 1 : 0;
    }
    int width = 1;
    int all = 0;
    for (int i = 0; i < jobCount(); i++) {
      KernelWork work = work(i);
      work.workers = gridSizer.workers(longestLaps[work.strand], Math.max(busy, 1), room);
      width = Math.max(width, work.workers);
      all += work.workers;
    }
    for (int i = 0; i < jobCount(); i++) {
      KernelWork work = work(i);
      work.crowd = work.lane == 0 && work.peer >= 0 ? all : work.workers;
    }
    return width;
  }

  void writeTo(MemorySegment to, long at) {
    for (int i = 0; i < jobCount(); i++) {
      KernelWork work = work(i);
      // Until now, next has counted from the first successor.
      work.next += work.next == 0 ? 0 : count() - 1;
      work.writeTo(to, at + (long) i * KernelWork.BYTES);
    }
  }

  private KernelWork work(int index) {
    return index < count() ? heads.get(index) : rest.get(index - count());
  }

  void clear() {
    for (int i = 0; i < count(); i++) {
      places[heads.get(i).strand] = 0;
    }
    heads.clear();
    rest.clear();
    tails.clear();
  }
}
