package io.jccl.cli.tune;

import io.jccl.call.CallKind;
import io.jccl.cli.simulator.Simulator;
import io.jccl.plan.ClusterShape;
import io.jccl.plan.NetworkModel;
import io.jccl.plan.Plan;
import io.jccl.plan.Planner;
import io.jccl.schedule.Algorithm;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.stream.DoubleStream;

/** Finds the network on which the simulator comes nearest to the measured all-reduces, by ratio. */
final class NetworkModelFit {
  private static final double[] BURSTS = {0, 32 << 10, 64 << 10, 128 << 10, 256 << 10, 1 << 20};
  private static final double[] FACTORS = {2, 2, 1.4, 1.2, 1.1, 1.05, 1.02, 1.01};
  private static final int PASSES = 8 * FACTORS.length;

  /** For each burst. It is only reached where hundreds of machines slow the simulator down. */
  private static final Duration LONGEST_SEARCH = Duration.ofSeconds(2);

  /** Rounds off the error near zero, where a search along single figures would get stuck. */
  private static final double NOISE = 0.03;

  /** A few ranks hardly show a message's cost, but taking it for free would mislead at scale. */
  private static final double SYSTEM_CALL = 1e-6;

  private record Point(Simulator simulator, Plan plan, long bytes, double seconds, double weight) {}

  private final List<Point> points = new ArrayList<>();
  private final AlgorithmTimes smallest;
  private final AlgorithmTimes largest;

  NetworkModelFit(ClusterShape cluster, Planner planner, List<AlgorithmTimes> timeses) {
    List<AlgorithmTimes> allReduces =
        timeses.stream().filter(times -> times.kind() == CallKind.ALL_REDUCE).toList();
    smallest = allReduces.getFirst();
    largest = allReduces.getLast();
    Map<Algorithm, Simulator> simulators = new EnumMap<>(Algorithm.class);
    for (AlgorithmTimes times : allReduces) {
      times
          .seconds()
          .forEach(
              (algorithm, seconds) -> {
                Simulator simulator =
                    simulators.computeIfAbsent(
                        algorithm, _ -> new Simulator(algorithm, CallKind.ALL_REDUCE, cluster));
                Plan plan = planner.cut(algorithm, times.kind(), times.bytes());
                // Jobs run the winners. Losers often crowd a link, which is not modelled.
                double weight = Math.pow(times.best() / seconds, 4);
                points.add(new Point(simulator, plan, times.bytes(), seconds, weight));
              });
    }
  }

  /** The best network with this rate of reduction, which a slow link would hide from a fit. */
  NetworkModel network(double reduction) {
    double hop = smallest.best() / 4;
    double rate = (double) largest.bytes() / largest.best();
    return DoubleStream.of(BURSTS)
        .mapToObj(burst -> descend(new NetworkModel(hop, hop / 4, rate, burst, reduction)))
        .min(Comparator.comparingDouble(this::error))
        .orElseThrow();
  }

  /**
   * The mean logarithm of the ratio between predicted and measured time. Unlike a sum of squares,
   * it lets one disturbed measurement move the fit only a little.
   */
  double error(NetworkModel network) {
    double sum = 0;
    double weights = 0;
    for (Point point : points) {
      double predicted = point.simulator().seconds(network, point.plan(), point.bytes());
      double miss = Math.hypot(Math.log(predicted / point.seconds()), NOISE) - NOISE;
      sum += point.weight() * miss;
      weights += point.weight();
    }
    return sum / weights;
  }

  /** Scales one figure at a time, by coarse and fine factors in turn, wherever that helps. */
  private NetworkModel descend(NetworkModel start) {
    NetworkModel best = start;
    double least = error(best);
    long deadline = System.nanoTime() + LONGEST_SEARCH.toNanos();
    for (int pass = 0; pass < PASSES && System.nanoTime() - deadline < 0; pass++) {
      for (NetworkModel next : neighbours(best, FACTORS[pass % FACTORS.length])) {
        double error = error(next);
        if (error < least) {
          best = next;
          least = error;
        }
      }
    }
    return best;
  }

  private static List<NetworkModel> neighbours(NetworkModel from, double factor) {
    List<NetworkModel> near = new ArrayList<>();
    for (double by : new double[] {factor, 1 / factor}) {
      near.add(scaled(from, by, 1, 1));
      near.add(scaled(from, 1, by, 1));
      near.add(scaled(from, 1, 1, by));
      // A hop's whole time is known far better than its split, so that is tried on its own.
      double shifted = 2 * from.perMessage() * (1 - by) / from.latency();
      if (shifted > -1) {
        near.add(scaled(from, 1 + shifted, by, 1));
      }
    }
    return near;
  }

  private static NetworkModel scaled(
      NetworkModel from, double latency, double perMessage, double bandwidth) {
    return new NetworkModel(
        from.latency() * latency,
        Math.max(SYSTEM_CALL, from.perMessage() * perMessage),
        from.bandwidth() * bandwidth,
        from.burst(),
        from.reduction());
  }
}
