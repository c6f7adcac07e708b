package io.jccl.cli.results;

import io.jccl.cli.explain.Finding;
import io.jccl.cli.explain.Line;
import io.jccl.cli.explain.LinkCapacity;
import io.jccl.cli.explain.RunSummary.Point;
import io.jccl.cli.explain.RunSummary.Rating;
import java.util.List;
import java.util.Set;

/** Rates a benchmark's peak bus bandwidth against the capacity of its links. */
public record BandwidthRating(BenchmarkRun run, Point peak, LinkCapacity links) {
  private static final double BOTTLENECK_FRACTION = 0.5;

  /** A run whose last doubling of the size gains this factor or more has not reached its peak. */
  private static final double CLIMBING_FACTOR = 1.15;

  private static final long LARGE_BYTES = 128 << 20;
  private static final Set<String> RING_COLLECTIVES =
      Set.of("all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce");

  public Rating rating() {
    double healthy = links.kind() == LinkCapacity.Kind.NVLINK ? 0.8 : 0.6;
    return new Rating(
        links.limit(), links.rate(), healthy * links.rate(), peak.busbw() / links.rate());
  }

  public Finding finding() {
    Line row =
        run.rows.stream().filter(r -> r.timings().anyMatch(peak::equals)).findFirst().get().line();
    return classify("The peak of " + peak + " is " + rating() + ".")
        .withEvidence(List.of(row, links.source()));
  }

  private Finding classify(String text) {
    Rating rating = rating();
    if (peak.busbw() >= rating.healthyFrom()) {
      String above =
          " Bus bandwidth is computed for a ring, so trees and reduction in switches can exceed the"
              + " rate.";
      return Finding.info(
          "bandwidth-healthy", text + " That is healthy." + (rating.share() > 1 ? above : ""));
    }
    if (isStillClimbing()) {
      return Finding.info("bandwidth-unjudged", text)
          .withAdvice(
              "The sizes are too small to fill the links.",
              "Run to larger sizes: -b 8 -e 8G -f 2.");
    }
    if (rating.share() >= BOTTLENECK_FRACTION) {
      return Finding.info("bandwidth-fair", text + " Only under 50% would point to a bottleneck.");
    }
    if (!usesRings()) {
      return Finding.info("bandwidth-unjudged", text)
          .withAdvice(
              "The rate assumes rings, and this collective is not known to use them.",
              "Measure the links with all_reduce.");
    }
    Finding low = Finding.warning("bandwidth-low", text + " Under 50% points to a bottleneck.");
    return switch (links.kind()) {
      case NVLINK ->
          low.withAdvice(
              "Data goes over PCIe or through host memory, or some NVLinks are down.",
              "Look for 'via P2P' in an NCCL_DEBUG=INFO log, unset NCCL_P2P_DISABLE and"
                  + " NCCL_MAX_NCHANNELS, and check nvidia-smi nvlink -s and the fabric manager.");
      case PCIE ->
          low.withAdvice(
              "Peer-to-peer copies are off or are led through the CPU by ACS, or a slot runs below"
                  + " its speed or width.",
              "Check nvidia-smi topo -p2p r, and LnkSta and ACSCtl in lspci -vv; start mpirun with"
                  + " --bind-to none.");
      case NETWORK ->
          low.withAdvice(
              "GPUDirect RDMA is off, some NICs are unused or far from their GPUs, or the fabric is"
                  + " congested.",
              "Look for GDRDMA on each 'via NET' line of an NCCL_DEBUG=INFO log, check NCCL_IB_HCA,"
                  + " and time each pair of ports with ib_write_bw.");
    };
  }

  private boolean isStillClimbing() {
    List<Point> points = run.points();
    long largest = points.isEmpty() ? 0 : points.getLast().bytes();
    return points.stream()
        .filter(point -> point.bytes() <= largest / 2)
        .mapToDouble(Point::busbw)
        .max()
        .stream()
        .mapToObj(earlier -> largest < 8 * LARGE_BYTES && peak.busbw() >= CLIMBING_FACTOR * earlier)
        .findFirst()
        .orElse(largest < LARGE_BYTES);
  }

  private boolean usesRings() {
    return run.collective()
        .map(RING_COLLECTIVES::contains)
        .orElse(!run.rows.getFirst().op().isEmpty());
  }
}
