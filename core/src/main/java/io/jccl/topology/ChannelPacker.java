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
  private static final int MOST = 64;

  private static final int MOST_STEPS = 20_000;
  private static final int MOST_STEPS_IN_A_MESH = 150_000;
  private static final int STEPS_FOR_A_PAIR = 600;
  private static final int STEPS_FOR_ONE = 2_000;
  private static final int MOST_TAKEN_OUT = 4;

  private final LinkGraph graph;
  private final int size;
  private final boolean closed;
  private final int[] room;
  private final int[][] costs;

  /**
   * For each GPU, a bit mask of the GPUs that it could still reach when the search for the latest
   * channel began.
   */
  private final long[] open;

  private final Random random = new Random(1);
  private boolean shuffles;
  private int steps;
  private int giveUpAt;

  ChannelPacker(LinkGraph graph, int[] room, boolean closed) {
    this.graph = graph;
    this.room = room;
    this.closed = closed;
    size = graph.size();
    open = new long[size];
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
  int bound() {
    return Math.min(MOST, IntStream.range(0, size).map(this::exits).min().orElseThrow());
  }

  private int exits(int gpu) {
    return IntStream.range(0, size)
        .filter(other -> other != gpu && fits(gpu, other))
        .map(other -> graph.hop(gpu, other)[0])
        .distinct()
        .map(wire -> room[wire])
        .sum();
  }

  /** Returns up to {@code maxChannels} channels, possibly none, sorted by their GPU orders. */
  List<int[]> pack(int bound) {
    List<int[]> best = new ArrayList<>();
    fill(best, bound);
    shuffles = true;
    while (steps < budget(best) && (best.size() < bound || cost(best) > 0)) {
      List<int[]> next = new ArrayList<>(best);
      for (int i = random.nextInt(MOST_TAKEN_OUT); i >= 0 && !next.isEmpty(); i--) {
        occupy(next.remove(random.nextInt(next.size())), -1);
      }
      fill(next, bound);
      if (next.size() > best.size() || (next.size() == best.size() && isKept(next, best, bound))) {
        best = next;
      } else {
        next.forEach(order -> occupy(order, -1));
        for (int[] order : best) {
          occupy(order, 1);
        }
      }
    }
    best.sort(Arrays::compare);
    return best;
  }

  /** NVLink-only channels get the largest budget, because each further one adds a whole link. */
  private int budget(List<int[]> found) {
    int most = !found.isEmpty() && cost(found) == 0 ? MOST_STEPS_IN_A_MESH : MOST_STEPS;
    return Math.min(most, STEPS_FOR_A_PAIR * size * size);
  }

  /**
   * Decides between two results with equally many channels. An equally good NVLink-only result is
   * accepted, because it may leave room for one more channel. A result that uses PCIe must be
   * cheaper, so that PCIe rings keep their natural order.
   */
  private boolean isKept(List<int[]> next, List<int[]> best, int bound) {
    return cost(next) < cost(best) || (cost(next) == 0 && next.size() < bound);
  }

  private void fill(List<int[]> channels, int bound) {
    while (channels.size() < bound) {
      int[] order = new int[size];
      order[0] = shuffles ? random.nextInt(size) : 0;
      Arrays.setAll(open, this::reachable);
      giveUpAt = steps + STEPS_FOR_ONE;
      if (!extend(order, 1, 1L << order[0])) {
        return;
      }
      channels.add(closed ? fromFirst(order) : order);
    }
  }

  /**
   * Completes a partial order by backtracking, and reserves its links. On failure, the free
   * capacity is unchanged.
   */
  private boolean extend(int[] order, int length, long used) {
    int last = order[length - 1];
    steps++;
    if (length == size) {
      boolean done = !closed || fits(last, order[0]);
      if (done && closed) {
        occupy(last, order[0], 1);
      }
      return done;
    }
    if (closed && strandsAny(used, order[0])) {
      return false;
    }
    for (long tried = used; steps < giveUpAt; ) {
      int next = nearest(last, tried, used);
      if (next < 0) {
        break;
      }
      tried |= 1L << next;
      order[length] = next;
      occupy(last, next, 1);
      if (extend(order, length + 1, used | 1L << next)) {
        return true;
      }
      occupy(last, next, -1);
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
  private boolean strandsAny(long used, int first) {
    for (int gpu = 0; gpu < size; gpu++) {
      if ((used >>> gpu & 1) == 0 && (open[gpu] & (~used | 1L << first)) == 0) {
        return true;
      }
    }
    return false;
  }

  /**
   * Returns the cheapest next GPU, or -1. The randomized search breaks ties in favour of the GPU
   * with the fewest successors left, before that GPU becomes a dead end.
   */
  private int nearest(int from, long excluded, long used) {
    int nearest = -1;
    int least = Integer.MAX_VALUE;
    int offset = shuffles ? random.nextInt(size) : 0;
    for (int i = 0; i < size; i++) {
      int to = (i + offset) % size;
      int rank = costs[from][to] * size + (shuffles ? Long.bitCount(open[to] & ~used) : 0);
      if ((excluded >>> to & 1) == 0 && rank < least && fits(from, to)) {
        nearest = to;
        least = rank;
      }
    }
    return nearest;
  }

  private boolean fits(int from, int to) {
    for (int wire : graph.hop(from, to)) {
      if (room[wire] == 0) {
        return false;
      }
    }
    return true;
  }

  private void occupy(int from, int to, int channels) {
    for (int wire : graph.hop(from, to)) {
      room[wire] -= channels;
    }
  }

  private void occupy(int[] order, int channels) {
    for (int i = 0; i < hops(); i++) {
      occupy(order[i], order[(i + 1) % size], channels);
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
    return closed ? size : size - 1;
  }

  private int[] fromFirst(int[] ring) {
    int start = 0;
    while (ring[start] != 0) {
      start++;
    }
    int[] turned = new int[size];
    for (int i = 0; i < size; i++) {
      turned[i] = ring[(start + i) % size];
    }
    return turned;
  }
}
