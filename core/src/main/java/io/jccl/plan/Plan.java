package io.jccl.plan;

import io.jccl.schedule.Algorithm;

/**
 * How a call is run. It is cut into segments, which take turns on the channels. A channel has its
 * own links, and runs a whole schedule for one segment at a time.
 *
 * @param segmentBytes the most that all blocks of a segment hold together
 */
public record Plan(Algorithm algorithm, int channels, long segmentBytes) {
  /** Predicts the time of a lap: one segment on each of some channels, side by side. */
  public interface Lap {
    double seconds(int channels, double segmentBytes);
  }

  /**
   * The time of a call, as that of its full laps and of one for the rest.
   *
   * @param rails how many ranks of a machine have these channels
   */
  public double seconds(long bytes, int rails, Lap lap) {
    int width = rails * channels;
    long lapBytes = width * segmentBytes;
    long full = Math.max(0, bytes - 1) / lapBytes;
    long rest = bytes - full * lapBytes;
    int used = (int) Math.max(1, Math.ceilDiv(rest, segmentBytes));
    double last = lap.seconds(used, (double) rest / used);
    return full == 0 ? last : last + (double) full * lap.seconds(width, (double) segmentBytes);
  }
}
