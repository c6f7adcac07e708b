package io.jccl.topology;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;

/**
 * Packs as many rings or chains as possible into links that can each carry only a few channels.
 *
 * <p>A greedy pass takes the nearest GPU at every hop, which is best for switches and PCIe trees. A
 * local search then repeatedly removes a few channels, adds random new ones, and keeps the result
 * unless it is worse. The local search solves NVLink meshes, where plain backtracking never revises
 * its first rings. The seed is fixed and the budget counts steps, not time, so all ranks get the
 * same result.
 */
final class ChannelPacker {
  /** NCCL's limit on the number of channels. */
  private static final int MAX_CHANNELS = 64;

  private static final int MAX_STEPS = 20_000;
  private static final int MAX_STEPS_NVLINK_ONLY = 150_000;
  private static final int STEPS_PER_PAIR = 600;
  private static final int STEPS_PER_CHANNEL = 2_000;
  private static final int MAX_REMOVED = 4;

  private final LinkGraph graph;
  private final int size;
  private final boolean isRing;
  private final int[] freeCapacity;
  private final int[][] costs;

  /**
   * For each GPU, a bit mask of the GPUs that it could still reach when the search for the latest
   * channel began.
   */
  private final long[] successors;

  private final Random random = new Random(1);
  private boolean isRandomized;
  private int steps;
  private int stepLimit;

  ChannelPacker(LinkGraph graph, int[] freeCapacity, boolean isRing) {
    this.graph = graph;
    this.freeCapacity = freeCapacity;
    this.isRing = isRing;
    size = graph.size();
    successors = new long[size];
    costs = new int[size][size];
    for (int a = 0; a < size; a++) {
      for (int b = 0; b < size; b++) {
        costs[a][b] = graph.route(a, b).cost();
      }
    }
  }

  /**
   * Returns an upper bound on the number of rings: the outgoing capacity of the worst-connected
   * GPU. The same bound is applied to chains.
   */
  int maxChannels() {
    return Math.min(
        MAX_CHANNELS, IntStream.range(0, size).map(this::outgoingCapacity).min().orElseThrow());
  }

  private int outgoingCapacity(int gpu) {
    return IntStream.range(0, size)
        .filter(other -> other != gpu && fits(gpu, other))
        .map(other -> graph.hop(gpu, other)[0])
        .distinct()
        .map(link -> freeCapacity[link])
        .sum();
  }

  /** Returns up to {@code maxChannels} channels, possibly none, sorted by their GPU orders. */
  List<int[]> pack(int maxChannels) {
    List<int[]> best = new ArrayList<>();
    addChannels(best, maxChannels);
    isRandomized = true;
    while (steps < stepBudget(best) && (best.size() < maxChannels || cost(best) > 0)) {
      List<int[]> next = new ArrayList<>(best);
      for (int i = random.nextInt(MAX_REMOVED); i >= 0 && !next.isEmpty(); i--) {
        reserve(next.remove(random.nextInt(next.size())), -1);
      }
      addChannels(next, maxChannels);
      if (next.size() > best.size()
          || (next.size() == best.size() && shouldReplace(next, best, maxChannels))) {
        best = next;
      } else {
        next.forEach(order -> reserve(order, -1));
        for (int[] order : best) {
          reserve(order, 1);
        }
      }
    }
    best.sort(Arrays::compare);
    return best;
  }

  /** NVLink-only channels get the largest budget, because each further one adds much bandwidth. */
  private int stepBudget(List<int[]> found) {
    int maxSteps = !found.isEmpty() && cost(found) == 0 ? MAX_STEPS_NVLINK_ONLY : MAX_STEPS;
    return Math.min(maxSteps, STEPS_PER_PAIR * size * size);
  }

  /**
   * Decides between two results with equally many channels. An equally good NVLink-only result is
   * accepted, because it may leave room for one more channel. A result that uses PCIe must be
   * cheaper, so that PCIe rings keep their natural order.
   */
  private boolean shouldReplace(List<int[]> next, List<int[]> best, int maxChannels) {
    return cost(next) < cost(best) || (cost(next) == 0 && next.size() < maxChannels);
  }

  private void addChannels(List<int[]> channels, int maxChannels) {
    while (channels.size() < maxChannels) {
      int[] order = new int[size];
      order[0] = isRandomized ? random.nextInt(size) : 0;
      Arrays.setAll(successors, this::reachable);
      stepLimit = steps + STEPS_PER_CHANNEL;
      if (!extend(order, 1, 1L << order[0])) {
        return;
      }
      channels.add(isRing ? rotateToGpuZero(order) : order);
    }
  }

  /**
   * Completes a partial order by backtracking, and reserves its links. On failure, the free
   * capacity is unchanged.
   */
  private boolean extend(int[] order, int length, long visited) {
    int last = order[length - 1];
    steps++;
    if (length == size) {
      boolean done = !isRing || fits(last, order[0]);
      if (done && isRing) {
        reserve(last, order[0], 1);
      }
      return done;
    }
    if (isRing && hasDeadEnd(visited, order[0])) {
      return false;
    }
    for (long tried = visited; steps < stepLimit; ) {
      int next = nearest(last, tried, visited);
      if (next < 0) {
        break;
      }
      tried |= 1L << next;
      order[length] = next;
      reserve(last, next, 1);
      if (extend(order, length + 1, visited | 1L << next)) {
        return true;
      }
      reserve(last, next, -1);
    }
    return false;
  }

  private long reachable(int from) {
    long bits = 0;
    for (int to = 0; to < size; to++) {
      bits |= to != from && fits(from, to) ? 1L << to : 0;
    }
    return bits;
  }

  /** Whether a GPU that the ring has not yet visited has no possible successor left. */
  private boolean hasDeadEnd(long visited, int first) {
    for (int gpu = 0; gpu < size; gpu++) {
      if ((visited >>> gpu & 1) == 0 && (successors[gpu] & (~visited | 1L << first)) == 0) {
        return true;
      }
    }
    return false;
  }

  /**
   * Returns the cheapest next GPU, or -1. The randomized search breaks ties in favour of the GPU
   * with the fewest successors left, before that GPU becomes a dead end.
   */
  private int nearest(int from, long excluded, long visited) {
    int nearest = -1;
    int bestScore = Integer.MAX_VALUE;
    int offset = isRandomized ? random.nextInt(size) : 0;
    for (int i = 0; i < size; i++) {
      int to = (i + offset) % size;
      int score =
          costs[from][to] * size + (isRandomized ? Long.bitCount(successors[to] & ~visited) : 0);
      if ((excluded >>> to & 1) == 0 && score < bestScore && fits(from, to)) {
        nearest = to;
        bestScore = score;
      }
    }
    return nearest;
  }

  private boolean fits(int from, int to) {
    for (int link : graph.hop(from, to)) {
      if (freeCapacity[link] == 0) {
        return false;
      }
    }
    return true;
  }

  private void reserve(int from, int to, int channels) {
    for (int link : graph.hop(from, to)) {
      freeCapacity[link] -= channels;
    }
  }

  private void reserve(int[] order, int channels) {
    for (int i = 0; i < hops(); i++) {
      reserve(order[i], order[(i + 1) % size], channels);
    }
  }

  private int cost(List<int[]> channels) {
    int cost = 0;
    for (int[] order : channels) {
      for (int i = 0; i < hops(); i++) {
        cost += costs[order[i]][order[(i + 1) % size]];
      }
    }
    return cost;
  }

  private int hops() {
    return isRing ? size : size - 1;
  }

  private int[] rotateToGpuZero(int[] ring) {
    int start = 0;
    while (ring[start] != 0) {
      start++;
    }
    int[] rotated = new int[size];
    for (int i = 0; i < size; i++) {
      rotated[i] = ring[(start + i) % size];
    }
    return rotated;
  }
}
