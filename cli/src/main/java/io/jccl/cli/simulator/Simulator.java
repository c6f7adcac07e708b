package io.jccl.cli.simulator;

import io.jccl.call.CallKind;
import io.jccl.cli.simulator.MessageGraph.Port;
import io.jccl.plan.ClusterShape;
import io.jccl.plan.NetworkModel;
import io.jccl.plan.Plan;
import io.jccl.schedule.Algorithm;
import io.jccl.schedule.Move.MoveKind;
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

  private @Nullable SegmentBatch last;
  private double lastSeconds;

  public Simulator(Algorithm algorithm, CallKind kind, ClusterShape cluster) {
    this(algorithm, kind, cluster, isSymmetric(algorithm, kind, cluster.scheduleSize(kind)));
  }

  Simulator(Algorithm algorithm, CallKind kind, ClusterShape cluster, boolean symmetric) {
    this.kind = kind;
    this.cluster = cluster;
    int size = cluster.scheduleSize(kind);
    int ranksPerMachine = ClusterShape.runsAmongAllRanks(kind) ? cluster.maxRanksPerMachine() : 1;
    for (int variant : algorithm == Algorithm.TREE ? List.of(0, 1) : List.of(0)) {
      variants.add(
          new MessageGraph(
              kind,
              size,
              ranksPerMachine,
              symmetric,
              r -> algorithm.schedule(kind, size, r, 0, variant)));
    }
  }

  /**
   * Returns the time of one call in a series of calls, each with {@code bytes} in its larger
   * buffer.
   */
  public double seconds(NetworkModel network, Plan plan, long bytes) {
    Plan.BatchCost batchCost =
        (channels, segment) ->
            timeOf(
                new SegmentBatch(
                    cluster.networkOfBatch(network, kind, channels), channels, segment));
    double networkSeconds = plan.seconds(bytes, cluster.leadersPerMachine(kind), batchCost);
    // The work within the machines overlaps with the network, except for the first and the last
    // segment.
    double localSecondsPerByte = localWork() / network.intraMachineRate();
    double unoverlappedBytes = (double) Math.min(bytes, plan.segmentBytes());
    return Math.max(
        networkSeconds + localSecondsPerByte * unoverlappedBytes,
        localSecondsPerByte * (double) bytes);
  }

  /** Caches the last batch's time, since all large calls consist of the same batch. */
  private double timeOf(SegmentBatch batch) {
    if (last == null || !last.isSameAs(batch)) {
      last = batch;
      lastSeconds = batch.seconds();
    }
    return lastSeconds;
  }

  static boolean isSymmetric(Algorithm algorithm, CallKind kind, int size) {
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
  private double localWork() {
    if (cluster.maxRanksPerMachine() == 1 || ClusterShape.runsAmongAllRanks(kind)) {
      return 0;
    }
    return kind == CallKind.ALL_REDUCE ? 1 : 0.5;
  }

  /** A batch of segments, one on each channel. */
  private final class SegmentBatch {
    private final NetworkModel network;
    private final int channels;
    private final double segment;

    SegmentBatch(NetworkModel network, int channels, double segment) {
      this.network = network;
      this.channels = channels;
      this.segment = segment;
    }

    boolean isSameAs(SegmentBatch other) {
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
      for (SimulatedMove simulated : graph.moves) {
        if (simulated.startsStep) {
          stepStart[simulated.rank] = end[simulated.rank];
        }
        time(simulated, stepStart[simulated.rank]);
        end[simulated.rank] = Math.max(end[simulated.rank], simulated.lastSliceDone);
        latest = Math.max(latest, simulated.lastSliceDone);
      }
      return latest;
    }

    private void time(SimulatedMove simulated, double stepStart) {
      double first = simulated.follows == null ? stepStart : simulated.follows.firstSliceDone;
      double last = simulated.follows == null ? stepStart : simulated.follows.lastSliceDone;
      double free =
          simulated.previousOnLink == null ? stepStart : simulated.previousOnLink.lastSliceDone;
      double handling = simulated.serviceOrder * network.perMessage();
      double bytes = simulated.length * segment;
      if (simulated.sends()) {
        double start = Math.max(first + handling, free);
        double slice = transitSeconds(simulated, Math.min(bytes, NetworkModel.SLICE_BYTES));
        simulated.firstSliceDone = start + slice;
        simulated.lastSliceDone =
            Math.max(start + transitSeconds(simulated, bytes), last + handling + slice);
      } else if (simulated.receives()) {
        SimulatedMove send = Objects.requireNonNull(simulated.partner);
        double latency = send.messagesOnLink == 0 ? 0 : network.latency();
        simulated.firstSliceDone =
            Math.max(Math.max(first, free), send.firstSliceDone + latency) + handling;
        // Data that was sent early shared the link with the previous step, and so gained no time.
        double arrived =
            Math.max(send.lastSliceDone + latency, stepStart + transitSeconds(send, bytes));
        simulated.lastSliceDone =
            Math.max(simulated.firstSliceDone, Math.max(last, arrived) + handling);
      } else {
        simulated.firstSliceDone = Math.max(first, free);
        simulated.lastSliceDone = Math.max(last, simulated.firstSliceDone + workSeconds(bytes));
      }
    }

    /**
     * Returns the time that {@code bytes} of a message take to pass the busier of its two ports.
     */
    private double transitSeconds(SimulatedMove send, double bytes) {
      if (send.messagesOnLink == 0) {
        return workSeconds(bytes);
      }
      SimulatedMove receive = Objects.requireNonNull(send.partner);
      int streams = Math.max(streams(send.rank, true), streams(receive.rank, false));
      return network.wireSeconds(streams * bytes)
          + (receive.move.kind() == MoveKind.REDUCE ? workSeconds(bytes) : 0);
    }

    /**
     * Returns the time to add or copy {@code bytes} on each channel. One thread serves all channels
     * of a leader.
     */
    private double workSeconds(double bytes) {
      return Math.ceilDiv(channels, cluster.leadersPerMachine(kind))
          * bytes
          / network.reductionRate();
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
