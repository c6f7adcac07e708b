package io.jccl.plan;

import io.jccl.schedule.Algorithm;

/**
 * Says how a call is run. The call is cut into segments, which take turns on the channels. A
 * channel has its own links, and runs a whole schedule for one segment at a time.
 *
 * @param segmentBytes the maximum size of a segment, over all of its blocks
 */
public record Plan(Algorithm algorithm, int channels, long segmentBytes) {
  /** Predicts the time of a batch of segments that run concurrently, one on each channel. */
  public interface Lap {
    double seconds(int channels, double segmentBytes);
  }

  /**
   * Returns the time of a call: that of its full batches, plus one batch for the remainder.
   *
   * @param rails how many ranks of a machine each have their own set of channels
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
