package io.jccl.cli.simulator;

import io.jccl.call.CallKind;
import io.jccl.cli.simulator.MessageGraph.Port;
import io.jccl.plan.ClusterShape;
import io.jccl.plan.NetworkModel;
import io.jccl.plan.Plan;
import io.jccl.schedule.Algorithm;
import io.jccl.schedule.Move.Verb;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * Predicts the time of one algorithm by following every message of its real schedules. It computes
 * only when a message's first and last slices pass, so its cost does not grow with the message
 * size. It assumes that channels run in lockstep, and that messages that can be on a link at the
 * same time share it equally.
 */
public final class Simulator {
  private final CallKind kind;
  private final ClusterShape cluster;

  /**
   * The message graphs that the channels use in turn: two for the double tree, and otherwise one.
   */
  private final List<MessageGraph> variants = new ArrayList<>();

  private @Nullable Run last;
  private double lastSeconds;

  public Simulator(Algorithm algorithm, CallKind kind, ClusterShape cluster) {
    this(algorithm, kind, cluster, ranksDoAlike(algorithm, kind, cluster.scheduleSize(kind)));
  }

  Simulator(Algorithm algorithm, CallKind kind, ClusterShape cluster, boolean alike) {
    this.kind = kind;
    this.cluster = cluster;
    int size = cluster.scheduleSize(kind);
    int together = ClusterShape.runsAmongAllRanks(kind) ? cluster.mostRanksOnAMachine() : 1;
    for (int variant : algorithm == Algorithm.TREE ? List.of(0, 1) : List.of(0)) {
      variants.add(
          new MessageGraph(
              kind, size, together, alike, r -> algorithm.schedule(kind, size, r, 0, variant)));
    }
  }

  /**
   * Returns the time of one call in a series of calls, each with {@code bytes} in its larger
   * buffer.
   */
  public double seconds(NetworkModel network, Plan plan, long bytes) {
    Plan.Lap lap = (channels, segment) -> timeOf(new Run(network, channels, segment));
    double between = plan.seconds(bytes, cluster.rails(kind), lap);
    // The work within the machines overlaps with the network, except for the first and the last
    // segment.
    double inside = workInside() / network.inside();
    double exposed = (double) Math.min(bytes, plan.segmentBytes());
    return Math.max(between + inside * exposed, inside * (double) bytes);
  }

  /** Caches the last batch's time, since all large calls consist of the same batch. */
  private double timeOf(Run run) {
    if (last == null || !last.isLike(run)) {
      last = run;
      lastSeconds = run.seconds();
    }
    return lastSeconds;
  }

  private static boolean ranksDoAlike(Algorithm algorithm, CallKind kind, int size) {
    return switch (algorithm) {
      case RING -> !kind.hasRoot();
      case DOUBLING -> kind == CallKind.ALL_REDUCE ? Integer.bitCount(size) == 1 : !kind.hasRoot();
      case HALVING, PAT, PAIRWISE -> true;
      case TREE, STAR -> false;
    };
  }

  /**
   * Returns the work of the direct collectives before and after the schedule, as a fraction of a
   * direct all-reduce.
   */
  private double workInside() {
    if (cluster.mostRanksOnAMachine() == 1 || ClusterShape.runsAmongAllRanks(kind)) {
      return 0;
    }
    return kind == CallKind.ALL_REDUCE ? 1 : 0.5;
  }

  /** A batch of segments, one on each channel. */
  private final class Run {
    private final NetworkModel network;
    private final int channels;
    private final double segment;

    Run(NetworkModel network, int channels, double segment) {
      this.network = network;
      this.channels = channels;
      this.segment = segment;
    }

    boolean isLike(Run other) {
      return network.equals(other.network)
          && channels == other.channels
          && segment == other.segment;
    }

    double seconds() {
      double seconds = 0;
      for (MessageGraph graph : variants.subList(0, Math.min(channels, variants.size()))) {
        seconds = Math.max(seconds, longestChain(graph));
      }
      // Bursts shorten a chain, but in the long run no link exceeds its rate.
      for (int rank = 0; rank < variants.getFirst().out.size(); rank++) {
        double load = Math.max(load(rank, true), load(rank, false));
        seconds = Math.max(seconds, load * segment / network.bandwidth());
      }
      return seconds;
    }

    private double longestChain(MessageGraph graph) {
      double[] stepStart = new double[graph.out.size()];
      double[] end = new double[graph.out.size()];
      double latest = 0;
      for (SimulatedMove event : graph.events) {
        if (event.opensStep) {
          stepStart[event.rank] = end[event.rank];
        }
        time(event, stepStart[event.rank]);
        end[event.rank] = Math.max(end[event.rank], event.tail);
        latest = Math.max(latest, event.tail);
      }
      return latest;
    }

    private void time(SimulatedMove event, double stepStart) {
      double first = event.follows == null ? stepStart : event.follows.head;
      double last = event.follows == null ? stepStart : event.follows.tail;
      double free = event.queuesBehind == null ? stepStart : event.queuesBehind.tail;
      double handling = event.turn * network.perMessage();
      double bytes = event.length * segment;
      if (event.sends()) {
        double start = Math.max(first + handling, free);
        double slice = transit(event, Math.min(bytes, NetworkModel.SLICE));
        event.head = start + slice;
        event.tail = Math.max(start + transit(event, bytes), last + handling + slice);
      } else if (event.receives()) {
        SimulatedMove send = Objects.requireNonNull(event.partner);
        double latency = send.crossing == 0 ? 0 : network.latency();
        event.head = Math.max(Math.max(first, free), send.head + latency) + handling;
        // Data that was sent early shared the link with the previous step, and so gained no time.
        double arrived = Math.max(send.tail + latency, stepStart + transit(send, bytes));
        event.tail = Math.max(event.head, Math.max(last, arrived) + handling);
      } else {
        event.head = Math.max(first, free);
        event.tail = Math.max(last, event.head + work(bytes));
      }
    }

    /**
     * Returns the time that {@code bytes} of a message take to pass the busier of its two ports.
     */
    private double transit(SimulatedMove send, double bytes) {
      if (send.crossing == 0) {
        return work(bytes);
      }
      SimulatedMove receive = Objects.requireNonNull(send.partner);
      int streams = Math.max(streams(send.rank, true), streams(receive.rank, false));
      return network.wire(streams * bytes) + (receive.move.verb() == Verb.REDUCE ? work(bytes) : 0);
    }

    /**
     * Returns the time to add or copy {@code bytes} on each channel. One thread serves all channels
     * of a leader.
     */
    private double work(double bytes) {
      return Math.ceilDiv(channels, cluster.rails(kind)) * bytes / network.reduction();
    }

    private int streams(int rank, boolean out) {
      int streams = 0;
      for (int variant = 0; variant < variants.size(); variant++) {
        streams += channelsOf(variant) * port(variant, rank, out).streams;
      }
      return streams;
    }

    private double load(int rank, boolean out) {
      double load = 0;
      for (int variant = 0; variant < variants.size(); variant++) {
        load += channelsOf(variant) * port(variant, rank, out).load;
      }
      return load;
    }

    private int channelsOf(int variant) {
      return Math.ceilDiv(channels - variant, variants.size());
    }

    private Port port(int variant, int rank, boolean out) {
      MessageGraph graph = variants.get(variant);
      return (out ? graph.out : graph.in).get(rank);
    }
  }
}
