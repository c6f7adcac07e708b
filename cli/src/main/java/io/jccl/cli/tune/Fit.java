package io.jccl.cli.tune;

import io.jccl.call.Kind;
import io.jccl.schedule.Algorithm;
import io.jccl.schedule.Cluster;
import io.jccl.schedule.Network;
import io.jccl.schedule.Plan;
import io.jccl.schedule.Planner;
import io.jccl.schedule.Simulator;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.stream.DoubleStream;

/** Finds the network on which the simulator comes nearest to the measured all-reduces, by ratio. */
final class Fit {
  private static final double[] BURSTS = {0, 32 << 10, 64 << 10, 128 << 10, 256 << 10, 1 << 20};
  private static final double FINEST_FACTOR = 1.005;

  /** Bounds the search, which could otherwise go on lowering a time that makes no difference. */
  private static final int MOST_PASSES = 60;

  private record Point(Simulator simulator, Plan plan, long bytes, double seconds) {}

  private final List<Point> points = new ArrayList<>();
  private final Heat smallest;
  private final Heat largest;

  Fit(Cluster cluster, Planner planner, List<Heat> heats) {
    List<Heat> allReduces = heats.stream().filter(heat -> heat.kind() == Kind.ALL_REDUCE).toList();
    smallest = allReduces.getFirst();
    largest = allReduces.getLast();
    Map<Algorithm, Simulator> simulators = new EnumMap<>(Algorithm.class);
    for (Heat heat : allReduces) {
      heat.seconds()
          .forEach(
              (algorithm, seconds) -> {
                Simulator simulator =
                    simulators.computeIfAbsent(
                        algorithm, _ -> new Simulator(algorithm, Kind.ALL_REDUCE, cluster));
                Plan plan = planner.cut(algorithm, heat.bytes());
                points.add(new Point(simulator, plan, heat.bytes(), seconds));
              });
    }
  }

  /** The best network with this rate of reduction, which a slow link would hide from a fit. */
  Network network(double reduction) {
    double hop = smallest.best() / 4;
    double rate = (double) largest.bytes() / largest.best();
    return DoubleStream.of(BURSTS)
        .mapToObj(burst -> descend(new Network(hop, hop / 4, rate, burst, reduction)))
        .min(Comparator.comparingDouble(this::error))
        .orElseThrow();
  }

  /** The root of the mean square of the logarithms of predicted over measured time. */
  double error(Network network) {
    double sum = 0;
    for (Point point : points) {
      double predicted = point.simulator().seconds(network, point.plan(), point.bytes());
      sum += Math.pow(Math.log(predicted / point.seconds()), 2);
    }
    return Math.sqrt(sum / points.size());
  }

  /** Scales one figure at a time while that helps, and then by less. */
  private Network descend(Network start) {
    Network best = start;
    double least = error(best);
    double factor = 2;
    for (int pass = 0; pass < MOST_PASSES && factor > FINEST_FACTOR; pass++) {
      double before = least;
      for (Network next : neighbours(best, factor)) {
        double error = error(next);
        if (error < least) {
          best = next;
          least = error;
        }
      }
      factor = least < 0.999 * before ? factor : Math.sqrt(factor);
    }
    return best;
  }

  private static List<Network> neighbours(Network from, double factor) {
    List<Network> near = new ArrayList<>();
    for (double by : new double[] {factor, 1 / factor}) {
      near.add(scaled(from, by, 1, 1));
      near.add(scaled(from, 1, by, 1));
      near.add(scaled(from, 1, 1, by));
      near.add(scaled(from, by, 1 / by, 1)); // Their sum is known far better than its split.
    }
    return near;
  }

  private static Network scaled(Network from, double latency, double perMessage, double bandwidth) {
    return new Network(
        from.latency() * latency,
        from.perMessage() * perMessage,
        from.bandwidth() * bandwidth,
        from.burst(),
        from.reduction());
  }
}
