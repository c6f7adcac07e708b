package io.jccl.plan;

import io.jccl.schedule.Algorithm;

/**
 * Says how a call is run. The call is cut into segments, which take turns on the channels. A
 * channel has its own links, and runs a whole schedule for one segment at a time.
 *
 * @param segmentBytes the maximum size of a segment, over all of its blocks; on a GPU, that of one
 *     piece
 */
public record Plan(Algorithm algorithm, int channels, long segmentBytes) {
  /** Predicts the time of a batch of segments that run concurrently, one on each channel. */
  public interface BatchCost {
    double seconds(int channels, double segmentBytes);
  }

  /**
   * Returns the time of a call: that of its full batches, plus one batch for the remainder.
   *
   * @param leaders how many ranks of a machine each have their own set of channels
   */
  public double seconds(long bytes, int leaders, BatchCost batchCost) {
    int width = leaders * channels;
    long batchBytes = width * segmentBytes;
    long fullBatches = Math.max(0, bytes - 1) / batchBytes;
    long remainder = bytes - fullBatches * batchBytes;
    int used = (int) Math.max(1, Math.ceilDiv(remainder, segmentBytes));
    double last = batchCost.seconds(used, (double) remainder / used);
    return fullBatches == 0
        ? last
        : last + (double) fullBatches * batchCost.seconds(width, (double) segmentBytes);
  }
}
