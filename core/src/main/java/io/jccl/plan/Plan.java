package io.jccl.plan;

import io.jccl.call.CallKind;
import io.jccl.schedule.Algorithm;
import java.util.Locale;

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

  /**
   * Returns the line that a call logs. It starts as NCCL's does.
   *
   * @param pieces the name of the pieces into which the call is cut
   */
  public String describe(
      CallKind kind, long bytes, String pieces, long pieceBytes, String chosenBy) {
    String name = kind.toString();
    return "%s: %d Bytes -> Algo %s, %d channels, %s of %d Bytes, chosen by %s"
        .formatted(
            name.substring(0, 1).toUpperCase(Locale.ROOT) + name.substring(1),
            bytes,
            algorithm.name(),
            channels,
            pieces,
            pieceBytes,
            chosenBy);
  }
}
