package io.jccl.cli.doctor;

import static java.util.Comparator.comparingDouble;
import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.toList;

import io.jccl.cli.text.RankNames;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.Function;
import java.util.function.ToDoubleFunction;

/**
 * Summarizes the links of each transport path, and reports the slow links or the rank that they
 * have in common.
 */
final class LinkChecks {
  private static final String SLOW = "slow-link";
  private static final int MOST_NAMED = 16;
  private static final int MOST_SPREAD = 4;

  private final List<RankInfo> members;
  private final LinkExpectations expectations;
  private final Set<LinkMeasurement> slow;
  private final List<Check> checks = new ArrayList<>();

  private LinkChecks(List<LinkMeasurement> links, List<RankInfo> members) {
    this.members = members;
    expectations = new LinkExpectations(links);
    slow = new HashSet<>(expectations.slow());
  }

  static List<Check> of(List<LinkMeasurement> links, List<RankInfo> members) {
    LinkChecks judge = new LinkChecks(links, members);
    Map<String, List<LinkMeasurement>> byPath = by(links, LinkMeasurement::path);
    byPath.forEach(judge::sumUp);
    byPath.values().forEach(judge::blame);
    return judge.checks;
  }

  private void sumUp(String path, List<LinkMeasurement> links) {
    List<String> ports =
        links.stream()
            .map(LinkMeasurement::port)
            .filter(Objects::nonNull)
            .distinct()
            .sorted()
            .toList();
    String text =
        "%d by %s%s: %s GB/s, %s us"
            .formatted(
                links.size(),
                path,
                ports.isEmpty() ? "" : " on " + String.join(", ", ports),
                range(links, LinkMeasurement::gigabytesPerSecond),
                range(links, LinkMeasurement::latencyMicros));
    boolean fine = links.stream().noneMatch(slow::contains);
    checks.add(fine ? Check.ok("links", text) : Check.info("links", text));
  }

  private void blame(List<LinkMeasurement> links) {
    List<Check> warnings = new ArrayList<>();
    Set<LinkMeasurement> explained = new HashSet<>();
    // If all links are slow, no single rank is to blame.
    if (!slow.containsAll(links)) {
      Map<Integer, List<LinkMeasurement>> sent = by(links, LinkMeasurement::from);
      Map<Integer, List<LinkMeasurement>> received = by(links, LinkMeasurement::to);
      for (int rank : sent.keySet()) {
        List<LinkMeasurement> out = ifAllSlow(sent.getOrDefault(rank, List.of()));
        List<LinkMeasurement> in = ifAllSlow(received.getOrDefault(rank, List.of()));
        if (!out.isEmpty() || !in.isEmpty()) {
          warnings.add(ofRank(rank, out, in));
          explained.addAll(out);
          explained.addAll(in);
        }
      }
    }
    links.stream()
        .filter(link -> slow.contains(link) && !explained.contains(link))
        .sorted(comparingDouble(LinkMeasurement::gigabytesPerSecond))
        .forEach(link -> warnings.add(ofLink(link)));
    checks.addAll(warnings.subList(0, Math.min(MOST_NAMED, warnings.size())));
    if (warnings.size() > MOST_NAMED) {
      checks.add(
          Check.info(SLOW, (warnings.size() - MOST_NAMED) + " more; --json lists every link"));
    }
  }

  /**
   * Returns a rank's links if there are several and all are about equally slow, and otherwise an
   * empty list. A single slow link could be the fault of either end, and a link that is far slower
   * than the others has a fault of its own.
   */
  private List<LinkMeasurement> ifAllSlow(List<LinkMeasurement> links) {
    var rates = links.stream().mapToDouble(LinkMeasurement::gigabytesPerSecond).summaryStatistics();
    boolean alike = rates.getMax() <= MOST_SPREAD * rates.getMin();
    return links.size() > 1 && alike && slow.containsAll(links) ? links : List.of();
  }

  private Check ofRank(int rank, List<LinkMeasurement> out, List<LinkMeasurement> in) {
    List<LinkMeasurement> links = out.isEmpty() ? in : out;
    LinkMeasurement best =
        Collections.max(links, comparingDouble(LinkMeasurement::gigabytesPerSecond));
    return Check.warning(
        SLOW,
        "every link %s %s by %s is slow (timed with %s): at best %s"
            .formatted(
                out.isEmpty() ? "to" : in.isEmpty() ? "from" : "to and from",
                members.get(rank),
                best.path(),
                RankNames.name(
                    links.stream()
                        .map(out.isEmpty() ? LinkMeasurement::from : LinkMeasurement::to)
                        .toList()),
                expectations.shortfall(best).orElseThrow()),
        "on " + members.get(rank).host() + ", " + advice(best));
  }

  private Check ofLink(LinkMeasurement link) {
    return Check.warning(
        SLOW,
        "%s to %s by %s%s: %s"
            .formatted(
                members.get(link.from()),
                members.get(link.to()),
                link.path(),
                link.port() == null ? "" : " on " + link.port(),
                expectations.shortfall(link).orElseThrow()),
        "at both ends, " + advice(link));
  }

  private static String advice(LinkMeasurement link) {
    if (link.path().endsWith(LinkMeasurement.TCP)) {
      return "check the interface's rate and errors (ethtool, ip -s link), its cable and switch"
          + " port, traffic shaping (tc qdisc) and other jobs";
    } else if (link.path().endsWith(LinkMeasurement.RDMA)) {
      return "check the port's rate and errors (ibstat, rdma statistic), its cable, and the width"
          + " of the adapter's PCIe link (lspci -vv)";
    }
    return link.path().startsWith(LinkMeasurement.GPU)
        ? "check nvidia-smi nvlink -s, the width of the PCIe link (nvidia-smi -q), and other jobs"
        : "look for other jobs, a CPU quota, and ranks that are bound to the same core";
  }

  private static String range(
      List<LinkMeasurement> links, ToDoubleFunction<LinkMeasurement> figure) {
    var figures = links.stream().mapToDouble(figure).summaryStatistics();
    return MeasurementFormat.of(figures.getMin()) + " to " + MeasurementFormat.of(figures.getMax());
  }

  private static <K> Map<K, List<LinkMeasurement>> by(
      List<LinkMeasurement> links, Function<LinkMeasurement, K> key) {
    return links.stream().collect(groupingBy(key, TreeMap::new, toList()));
  }
}
