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
  private static final String SLOW_LINK_ID = "slow-link";
  private static final int MAX_WARNINGS = 16;
  private static final int MAX_BANDWIDTH_RATIO = 4;

  private final List<RankInfo> rankInfos;
  private final LinkExpectations expectations;
  private final Set<LinkMeasurement> slow;
  private final List<Check> checks = new ArrayList<>();

  private LinkChecks(List<LinkMeasurement> links, List<RankInfo> rankInfos) {
    this.rankInfos = rankInfos;
    expectations = new LinkExpectations(links);
    slow = new HashSet<>(expectations.slowLinks());
  }

  static List<Check> of(List<LinkMeasurement> links, List<RankInfo> rankInfos) {
    LinkChecks linkChecks = new LinkChecks(links, rankInfos);
    Map<String, List<LinkMeasurement>> byPath = groupBy(links, LinkMeasurement::path);
    byPath.forEach(linkChecks::summarize);
    byPath.values().forEach(linkChecks::reportSlowLinks);
    return linkChecks.checks;
  }

  private void summarize(String path, List<LinkMeasurement> links) {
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
    boolean noneSlow = links.stream().noneMatch(slow::contains);
    checks.add(noneSlow ? Check.ok("links", text) : Check.info("links", text));
  }

  private void reportSlowLinks(List<LinkMeasurement> links) {
    List<Check> warnings = new ArrayList<>();
    Set<LinkMeasurement> explained = new HashSet<>();
    // If all links are slow, no single rank is to blame.
    if (!slow.containsAll(links)) {
      Map<Integer, List<LinkMeasurement>> sent = groupBy(links, LinkMeasurement::from);
      Map<Integer, List<LinkMeasurement>> received = groupBy(links, LinkMeasurement::to);
      for (int rank : sent.keySet()) {
        List<LinkMeasurement> out = ifUniformlySlow(sent.getOrDefault(rank, List.of()));
        List<LinkMeasurement> in = ifUniformlySlow(received.getOrDefault(rank, List.of()));
        if (!out.isEmpty() || !in.isEmpty()) {
          warnings.add(slowRankWarning(rank, out, in));
          explained.addAll(out);
          explained.addAll(in);
        }
      }
    }
    links.stream()
        .filter(link -> slow.contains(link) && !explained.contains(link))
        .sorted(comparingDouble(LinkMeasurement::gigabytesPerSecond))
        .forEach(link -> warnings.add(slowLinkWarning(link)));
    checks.addAll(warnings.subList(0, Math.min(MAX_WARNINGS, warnings.size())));
    if (warnings.size() > MAX_WARNINGS) {
      checks.add(
          Check.info(
              SLOW_LINK_ID, (warnings.size() - MAX_WARNINGS) + " more; --json lists every link"));
    }
  }

  /**
   * Returns a rank's links if there are several and all are about equally slow, and otherwise an
   * empty list. A single slow link could be the fault of either end, and a link that is far slower
   * than the others has a fault of its own.
   */
  private List<LinkMeasurement> ifUniformlySlow(List<LinkMeasurement> links) {
    var rates = links.stream().mapToDouble(LinkMeasurement::gigabytesPerSecond).summaryStatistics();
    boolean similar = rates.getMax() <= MAX_BANDWIDTH_RATIO * rates.getMin();
    return links.size() > 1 && similar && slow.containsAll(links) ? links : List.of();
  }

  private Check slowRankWarning(int rank, List<LinkMeasurement> out, List<LinkMeasurement> in) {
    List<LinkMeasurement> links = out.isEmpty() ? in : out;
    LinkMeasurement best =
        Collections.max(links, comparingDouble(LinkMeasurement::gigabytesPerSecond));
    return Check.warning(
        SLOW_LINK_ID,
        "every link %s %s by %s is slow (timed with %s): at best %s"
            .formatted(
                out.isEmpty() ? "to" : in.isEmpty() ? "from" : "to and from",
                rankInfos.get(rank),
                best.path(),
                RankNames.name(
                    links.stream()
                        .map(out.isEmpty() ? LinkMeasurement::from : LinkMeasurement::to)
                        .toList()),
                expectations.describeSlowness(best).orElseThrow()),
        "on " + rankInfos.get(rank).host() + ", " + advice(best));
  }

  private Check slowLinkWarning(LinkMeasurement link) {
    return Check.warning(
        SLOW_LINK_ID,
        "%s to %s by %s%s: %s"
            .formatted(
                rankInfos.get(link.from()),
                rankInfos.get(link.to()),
                link.path(),
                link.port() == null ? "" : " on " + link.port(),
                expectations.describeSlowness(link).orElseThrow()),
        "at both ends, " + advice(link));
  }

  private static String advice(LinkMeasurement link) {
    if (link.path().endsWith(LinkMeasurement.TCP)) {
      return "check the interface's rate and errors (ethtool, ip -s link), its cable and switch"
          + " port, traffic shaping (tc qdisc) and other jobs";
    } else if (link.path().endsWith(LinkMeasurement.RDMA)) {
      return "check the port's rate and errors (ibstat, rdma statistic), its cable, and the width"
          + " of the adapter's PCIe link (lspci -vv)";
    } else if (link.path().endsWith(LinkMeasurement.PLUGIN)) {
      return "check the plug-in's messages (NCCL_DEBUG=INFO), the device's errors, and other jobs";
    }
    return link.path().startsWith(LinkMeasurement.GPU)
        ? "check nvidia-smi nvlink -s, the width of the PCIe link (nvidia-smi -q), and other jobs"
        : "look for other jobs, a CPU quota, and ranks that are bound to the same core";
  }

  private static String range(
      List<LinkMeasurement> links, ToDoubleFunction<LinkMeasurement> metric) {
    var values = links.stream().mapToDouble(metric).summaryStatistics();
    return MeasurementFormat.of(values.getMin()) + " to " + MeasurementFormat.of(values.getMax());
  }

  private static <K> Map<K, List<LinkMeasurement>> groupBy(
      List<LinkMeasurement> links, Function<LinkMeasurement, K> key) {
    return links.stream().collect(groupingBy(key, TreeMap::new, toList()));
  }
}
