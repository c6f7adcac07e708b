package io.jccl.cuda;

import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;

/** Sorts the jobs of one launch into strands, and shares its blocks out among them. */
final class BlockAssignment {
  private final GridSizer gridSizer;

  /** The first job of each strand, in the kernel's order, and after them all others. */
  private final List<KernelWork> heads = new ArrayList<>();

  private final List<KernelWork> rest = new ArrayList<>();
  private final List<KernelWork> tails = new ArrayList<>();

  /** By a job's strand: its place among the heads, plus one. */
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

  /** Gives each job its workers, of which there is {@code room} for so many. Returns the most. */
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
      work.next += work.next == 0 ? 0 : count() - 1; // it has counted from the first of the rest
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
