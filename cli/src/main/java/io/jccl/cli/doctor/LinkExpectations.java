package io.jccl.cli.doctor;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.collectingAndThen;
import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.toList;

import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * Decides whether a link is slow. A link should perform about as well as a baseline for its
 * transport path, and reach a fair share of its port's rate. The baseline is the better quartile,
 * because one bad machine out of three already slows most links.
 */
final class LinkExpectations {
  /**
   * RDMA bandwidth is steady, so the threshold can be high enough to detect a cable that has lost
   * half its lanes.
   */
  private static final double MIN_RDMA_FRACTION_OF_BASELINE = 0.6;

  /**
   * On other paths a processor copies the data, and its placement alone can halve the bandwidth.
   */
  private static final double MIN_FRACTION_OF_BASELINE = 1 / 3.0;

  private static final double MIN_FRACTION_OF_PORT = 0.5;

  /**
   * A TCP link that reaches this bandwidth is not compared with its port. One socket cannot
   * saturate a fast port, but it reaches this much even on a busy machine.
   */
  private static final double SOCKET_GIGABYTES_PER_SECOND = 0.125;

  private static final double MAX_LATENCY_FACTOR = 10;

  /**
   * A smaller excess latency can come from a more distant rack, or from code that the JIT has not
   * yet compiled.
   */
  private static final double MIN_EXCESS_LATENCY_MICROS = 200;

  private record Baseline(double gigabytesPerSecond, double latencyMicros) {
    static Baseline of(List<LinkMeasurement> links) {
      int quarter = links.size() / 4;
      return new Baseline(
          links.stream()
              .mapToDouble(LinkMeasurement::gigabytesPerSecond)
              .sorted()
              .toArray()[links.size() - 1 - quarter],
          links.stream().mapToDouble(LinkMeasurement::latencyMicros).sorted().toArray()[quarter]);
    }
  }

  private final List<LinkMeasurement> links;
  private final Map<String, Baseline> baselineByPath;

  LinkExpectations(List<LinkMeasurement> links) {
    this.links = links;
    baselineByPath =
        links.stream()
            .collect(groupingBy(LinkMeasurement::path, collectingAndThen(toList(), Baseline::of)));
  }

  List<LinkMeasurement> slowLinks() {
    return links.stream().filter(link -> describeSlowness(link).isPresent()).toList();
  }

  /** Describes why a link counts as slow, or returns empty if it does not. */
  Optional<String> describeSlowness(LinkMeasurement link) {
    if (link.path().endsWith(LinkMeasurement.UNKNOWN)
        || link.path().endsWith(LinkMeasurement.SHARED)) {
      return Optional.empty();
    }
    Baseline baseline = requireNonNull(baselineByPath.get(link.path()));
    double rate = link.gigabytesPerSecond();
    double minFraction =
        link.path().endsWith(LinkMeasurement.RDMA)
            ? MIN_RDMA_FRACTION_OF_BASELINE
            : MIN_FRACTION_OF_BASELINE;
    if (link.latencyMicros() > MAX_LATENCY_FACTOR * baseline.latencyMicros()
        && link.latencyMicros() > MIN_EXCESS_LATENCY_MICROS + baseline.latencyMicros()) {
      return Optional.of(
          "a latency of %s us, where others have %s"
              .formatted(
                  MeasurementFormat.of(link.latencyMicros()),
                  MeasurementFormat.of(baseline.latencyMicros())));
    }
    if (rate < minFraction * baseline.gigabytesPerSecond()) {
      return Optional.of(
          "%s GB/s, where others reach %s"
              .formatted(
                  MeasurementFormat.of(rate), MeasurementFormat.of(baseline.gigabytesPerSecond())));
    }
    Double port = link.portGigabytesPerSecond();
    boolean isSocketLimited =
        link.path().endsWith(LinkMeasurement.TCP) && rate >= SOCKET_GIGABYTES_PER_SECOND;
    if (port != null && rate < MIN_FRACTION_OF_PORT * port && !isSocketLimited) {
      return Optional.of(
          "%s GB/s, on a port that runs at %s"
              .formatted(MeasurementFormat.of(rate), MeasurementFormat.of(port)));
    }
    return Optional.empty();
  }
}
