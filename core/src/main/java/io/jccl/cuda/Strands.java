package io.jccl.cuda;

import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;

/** Sorts the jobs of one launch into strands, and shares its blocks out among them. */
final class Strands {
  private final Grids grids;

  /** The first job of each strand, in the kernel's order, and after them all others. */
  private final List<Job> heads = new ArrayList<>();

  private final List<Job> rest = new ArrayList<>();
  private final List<Job> tails = new ArrayList<>();

  /** By a job's strand: its place among the heads, plus one. */
  private final int[] places;

  private final long[] longestLaps;

  Strands(Grids grids) {
    this.grids = grids;
    places = new int[4 * grids.ranks()];
    longestLaps = new long[places.length];
  }

  void add(Job job) {
    job.next = 0;
    if (places[job.strand] == 0) {
      heads.add(job);
      tails.add(job);
      places[job.strand] = heads.size();
      longestLaps[job.strand] = 0;
    } else {
      rest.add(job);
      tails.set(places[job.strand] - 1, job).next = rest.size();
    }
    if (!job.onlyLends()) {
      longestLaps[job.strand] = Math.max(longestLaps[job.strand], job.cut.lapBytes());
    }
  }

  int count() {
    return heads.size();
  }

  int jobCount() {
    return heads.size() + rest.size();
  }

  Job lastOf(int strand) {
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
      Job job = job(i);
      job.workers = grids.workers(longestLaps[job.strand], Math.max(busy, 1), room);
      width = Math.max(width, job.workers);
      all += job.workers;
    }
    for (int i = 0; i < jobCount(); i++) {
      Job job = job(i);
      job.crowd = job.lane == 0 && job.peer >= 0 ? all : job.workers;
    }
    return width;
  }

  void writeTo(MemorySegment to, long at) {
    for (int i = 0; i < jobCount(); i++) {
      Job job = job(i);
      job.next += job.next == 0 ? 0 : count() - 1; // it has counted from the first of the rest
      job.writeTo(to, at + (long) i * Job.BYTES);
    }
  }

  private Job job(int index) {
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
