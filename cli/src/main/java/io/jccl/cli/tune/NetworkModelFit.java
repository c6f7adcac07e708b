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

/**
 * Fits a network model to the measured all-reduce times, by minimizing the relative error of the
 * simulator's predictions.
 */
final class NetworkModelFit {
  private static final double[] BURSTS = {0, 32 << 10, 64 << 10, 128 << 10, 256 << 10, 1 << 20};
  private static final double[] FACTORS = {2, 2, 1.4, 1.2, 1.1, 1.05, 1.02, 1.01};
  private static final int PASSES = 8 * FACTORS.length;

  /**
   * The time limit of the search for each burst size. It is only reached when hundreds of machines
   * make the simulator slow.
   */
  private static final Duration SEARCH_TIME_LIMIT = Duration.ofSeconds(2);

  /**
   * Smooths the error function near zero, where a search that changes one parameter at a time would
   * get stuck.
   */
  private static final double SMOOTHING = 0.03;

  /**
   * The lower limit on the cost per message, about one system call. A few ranks barely reveal that
   * cost, but a value of zero would give wrong predictions at scale.
   */
  private static final double MIN_SECONDS_PER_MESSAGE = 1e-6;

  private record Point(Simulator simulator, Plan plan, long bytes, double seconds, double weight) {}

  private final List<Point> points = new ArrayList<>();
  private final AlgorithmTimes smallest;
  private final AlgorithmTimes largest;

  NetworkModelFit(ClusterShape cluster, Planner planner, List<AlgorithmTimes> results) {
    List<AlgorithmTimes> allReduces =
        results.stream().filter(times -> times.kind() == CallKind.ALL_REDUCE).toList();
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
                Plan plan = planner.planWith(algorithm, times.kind(), times.bytes());
                // The fastest algorithms weigh most, because jobs run them. The slower ones often
                // congest a link, which the simulator does not model.
                double weight = Math.pow(times.best() / seconds, 4);
                points.add(new Point(simulator, plan, times.bytes(), seconds, weight));
              });
    }
  }

  /**
   * Returns the model that fits best. The reduction rate is given rather than fitted, because a
   * slow link would hide it.
   */
  NetworkModel network(double reduction) {
    double hop = smallest.best() / 4;
    double rate = (double) largest.bytes() / largest.best();
    return DoubleStream.of(BURSTS)
        .mapToObj(burst -> descend(new NetworkModel(hop, hop / 4, rate, burst, reduction)))
        .min(Comparator.comparingDouble(this::error))
        .orElseThrow();
  }

  /**
   * Returns the weighted mean of the absolute log ratio of predicted to measured time. Unlike with
   * a sum of squares, one outlier moves the fit only a little.
   */
  double error(NetworkModel network) {
    double sum = 0;
    double weights = 0;
    for (Point point : points) {
      double predicted = point.simulator().seconds(network, point.plan(), point.bytes());
      double pointError = Math.hypot(Math.log(predicted / point.seconds()), SMOOTHING) - SMOOTHING;
      sum += point.weight() * pointError;
      weights += point.weight();
    }
    return sum / weights;
  }

  /**
   * Runs a coordinate descent: scales one parameter at a time by factors from coarse to fine, and
   * keeps each change that lowers the error.
   */
  private NetworkModel descend(NetworkModel start) {
    NetworkModel best = start;
    double bestError = error(best);
    long deadline = System.nanoTime() + SEARCH_TIME_LIMIT.toNanos();
    for (int pass = 0; pass < PASSES && System.nanoTime() - deadline < 0; pass++) {
      for (NetworkModel next : candidates(best, FACTORS[pass % FACTORS.length])) {
        double error = error(next);
        if (error < bestError) {
          best = next;
          bestError = error;
        }
      }
    }
    return best;
  }

  private static List<NetworkModel> candidates(NetworkModel from, double factor) {
    List<NetworkModel> models = new ArrayList<>();
    for (double scale : new double[] {factor, 1 / factor}) {
      models.add(scaled(from, scale, 1, 1));
      models.add(scaled(from, 1, scale, 1));
      models.add(scaled(from, 1, 1, scale));
      // The total time of a hop is far better determined than its split into latency and cost per
      // message. So also try another split with the same total.
      double shifted = 2 * from.perMessage() * (1 - scale) / from.latency();
      if (shifted > -1) {
        models.add(scaled(from, 1 + shifted, scale, 1));
      }
    }
    return models;
  }

  private static NetworkModel scaled(
      NetworkModel from, double latency, double perMessage, double bandwidth) {
    return new NetworkModel(
        from.latency() * latency,
        Math.max(MIN_SECONDS_PER_MESSAGE, from.perMessage() * perMessage),
        from.bandwidth() * bandwidth,
        from.burst(),
        from.reductionRate());
  }
}
