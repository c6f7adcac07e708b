package io.jccl.plan;

import io.jccl.call.CallKind;
import io.jccl.schedule.Algorithm;

/**
 * Predicts the time of an algorithm by a formula, so that choosing one costs the same for any
 * number of ranks. A batch of segments takes as long as its longest chain of messages, or as its
 * busiest link needs. A test compares the formulas with what the {@code Simulator} finds in the
 * real schedules.
 */
public record CostModel(
    NetworkModel network, Algorithm algorithm, CallKind kind, int size, int ranksPerMachine)
    implements Plan.BatchCost {
  public CostModel(NetworkModel network, Algorithm algorithm, CallKind kind, ClusterShape cluster) {
    this(
        network,
        algorithm,
        kind,
        Math.max(2, cluster.scheduleSize(kind)),
        cluster.maxRanksPerMachine());
  }

  @Override
  public double seconds(int channels, double segmentBytes) {
    double bytes = channels * segmentBytes;
    double slices = channels * Math.min(segmentBytes, NetworkModel.SLICE_BYTES);
    return switch (algorithm) {
      case RING -> kind.hasRoot() ? chain(bytes, slices) : ring(bytes / size, channels);
      case TREE -> tree(bytes, slices, channels);
      case DOUBLING -> doubling(bytes);
      case HALVING -> rounds(2 * depth(), 2 * otherRanksBytes(bytes), otherRanksBytes(bytes));
      case PAT -> rounds(depth(), otherRanksBytes(bytes), reducedBytes(otherRanksBytes(bytes)));
      case STAR -> star(bytes, slices);
      case PAIRWISE -> pairwise(bytes);
    };
  }

  private double ring(double block, int channels) {
    int hops = (kind == CallKind.ALL_REDUCE ? 2 : 1) * (size - 1);
    double slices = Math.min(block, channels * NetworkModel.SLICE_BYTES);
    double reducedBytes = reducedBytes((size - 1) * block);
    return Math.max(
        time(hops, 0, (hops - 1) * slices + block, hops * block, reducedBytes),
        time(1, 0, hops * block, hops * block, reducedBytes));
  }

  private double chain(double bytes, double slices) {
    return time(size - 1, size - 2, (size - 2) * slices + bytes, bytes, reducedBytes(bytes));
  }

  private double tree(double bytes, double slices, int channels) {
    boolean bothWays = kind == CallKind.ALL_REDUCE;
    int height = Math.min(size - 1, depth() + (channels > 1 ? 1 : 0));
    // An inner node has two children and a parent. In the other tree it has only the parent.
    double inOneTree = Math.min(3, size - 1) - (bothWays || size == 2 ? 0 : 1);
    double copies = channels == 1 ? inOneTree : Math.max(1, (inOneTree + (bothWays ? 1 : 0)) / 2);
    int hops = bothWays ? 2 * height : height;
    double chainBytes = copies * ((hops - 1) * slices + bytes);
    double emptyPass = time(2 * height, height - 1, 0, 0, 0);
    return Math.max(
        emptyPass, time(hops, height - 1, chainBytes, copies * bytes, reducedBytes(bytes)));
  }

  private double doubling(double bytes) {
    return switch (kind) {
      case ALL_REDUCE -> {
        // A few ranks beyond the power of two add one hop to the longest chain. Only many of them
        // add a hop at both ends.
        int powerOfTwo = Integer.highestOneBit(size);
        int hops = size - powerOfTwo > powerOfTwo / 2 ? depth() + 1 : depth();
        int steps = size == powerOfTwo ? depth() : depth() + 1;
        yield time(hops, 0, steps * bytes, depth() * bytes, (depth() + 1) * bytes);
      }
      case ALL_TO_ALL -> bruck(bytes);
      case GATHER, SCATTER -> rounds(depth(), otherRanksBytes(bytes), 0);
      default -> rounds(depth(), depth() * bytes, reducedBytes(depth() * bytes));
    };
  }

  private double bruck(double bytes) {
    double packed = 0;
    double sent = 0;
    for (int bit = 1; bit < size; bit *= 2) {
      int blocksWithBit = size / (2 * bit) * bit + Math.max(0, size % (2 * bit) - bit);
      double message = bytes * blocksWithBit / size;
      packed += message;
      sent += message * ClusterShape.ranksSendingOffMachine(bit, size, ranksPerMachine);
    }
    return rounds(depth(), sent, bytes + 2 * packed);
  }

  private double pairwise(double bytes) {
    double sent = bytes * ranksPerMachine * (size - ranksPerMachine) / size;
    return time(1, 2 * (size - 2), sent, sent, 0);
  }

  private double star(double bytes, double slices) {
    double atRoot =
        ClusterShape.runsAmongAllRanks(kind) ? otherRanksBytes(bytes) : (size - 1) * bytes;
    double answers = kind == CallKind.ALL_REDUCE ? (size - 1) * slices : 0;
    return time(2, 2 * (size - 2), atRoot + answers, atRoot, reducedBytes(atRoot));
  }

  private double rounds(int rounds, double sent, double workBytes) {
    return time(rounds, 0, sent, sent, workBytes);
  }

  /**
   * Returns the time of a chain of messages, or that of the busiest link if it is longer.
   *
   * @param queued the number of other messages that the chain's threads handle first
   * @param chainBytes the bytes that the chain waits for, one after the other
   * @param busiestLinkBytes the bytes that the busiest link carries in one direction
   * @param workBytes the bytes that must be added or copied along the chain
   */
  private double time(
      int hops, int queued, double chainBytes, double busiestLinkBytes, double workBytes) {
    double chain =
        hops * (network.hopSeconds() + network.wireSeconds(chainBytes / hops))
            + queued * network.perMessage()
            + workBytes / network.reductionRate();
    return Math.max(chain, busiestLinkBytes / network.bandwidth());
  }

  private int depth() {
    return Integer.SIZE - Integer.numberOfLeadingZeros(size - 1);
  }

  /** Returns the size of all blocks but a rank's own. */
  private double otherRanksBytes(double bytes) {
    return bytes * (size - 1) / size;
  }

  private double reducedBytes(double bytes) {
    return kind.reduces() ? bytes : 0;
  }
}
