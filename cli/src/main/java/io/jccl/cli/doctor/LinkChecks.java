package io.jccl.cli.doctor;

import static java.util.Comparator.comparingDouble;
import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.toList;

import io.jccl.cli.text.Ranks;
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

/** Sums up the links of each path, and names the slow ones or the rank that they have in common. */
final class LinkChecks {
  private static final String SLOW = "slow-link";
  private static final int MOST_NAMED = 16;
  private static final int MOST_SPREAD = 4;

  private final List<Member> members;
  private final Standards standards;
  private final Set<Link> slow;
  private final List<Check> checks = new ArrayList<>();

  private LinkChecks(List<Link> links, List<Member> members) {
    this.members = members;
    standards = new Standards(links);
    slow = new HashSet<>(standards.slow());
  }

  static List<Check> of(List<Link> links, List<Member> members) {
    LinkChecks judge = new LinkChecks(links, members);
    Map<String, List<Link>> byPath = by(links, Link::path);
    byPath.forEach(judge::sumUp);
    byPath.values().forEach(judge::blame);
    return judge.checks;
  }

  private void sumUp(String path, List<Link> links) {
    List<String> ports =
        links.stream().map(Link::port).filter(Objects::nonNull).distinct().sorted().toList();
    String text =
        "%d by %s%s: %s GB/s, %s us"
            .formatted(
                links.size(),
                path,
                ports.isEmpty() ? "" : " on " + String.join(", ", ports),
                range(links, Link::gigabytesPerSecond),
                range(links, Link::latencyMicros));
    boolean fine = links.stream().noneMatch(slow::contains);
    checks.add(fine ? Check.ok("links", text) : Check.info("links", text));
  }

  private void blame(List<Link> links) {
    List<Check> warnings = new ArrayList<>();
    Set<Link> explained = new HashSet<>();
    // If all are slow, that singles out nobody.
    if (!slow.containsAll(links)) {
      Map<Integer, List<Link>> sent = by(links, Link::from);
      Map<Integer, List<Link>> received = by(links, Link::to);
      for (int rank : sent.keySet()) {
        List<Link> out = ifAllSlow(sent.getOrDefault(rank, List.of()));
        List<Link> in = ifAllSlow(received.getOrDefault(rank, List.of()));
        if (!out.isEmpty() || !in.isEmpty()) {
          warnings.add(ofRank(rank, out, in));
          explained.addAll(out);
          explained.addAll(in);
        }
      }
    }
    links.stream()
        .filter(link -> slow.contains(link) && !explained.contains(link))
        .sorted(comparingDouble(Link::gigabytesPerSecond))
        .forEach(link -> warnings.add(ofLink(link)));
    checks.addAll(warnings.subList(0, Math.min(MOST_NAMED, warnings.size())));
    if (warnings.size() > MOST_NAMED) {
      checks.add(
          Check.info(SLOW, (warnings.size() - MOST_NAMED) + " more; --json lists every link"));
    }
  }

  /**
   * One slow link could be the fault of either end, and one far slower than the rest is its own.
   */
  private List<Link> ifAllSlow(List<Link> links) {
    var rates = links.stream().mapToDouble(Link::gigabytesPerSecond).summaryStatistics();
    boolean alike = rates.getMax() <= MOST_SPREAD * rates.getMin();
    return links.size() > 1 && alike && slow.containsAll(links) ? links : List.of();
  }

  private Check ofRank(int rank, List<Link> out, List<Link> in) {
    List<Link> links = out.isEmpty() ? in : out;
    Link best = Collections.max(links, comparingDouble(Link::gigabytesPerSecond));
    return Check.warning(
        SLOW,
        "every link %s %s by %s is slow (timed with %s): at best %s"
            .formatted(
                out.isEmpty() ? "to" : in.isEmpty() ? "from" : "to and from",
                members.get(rank),
                best.path(),
                Ranks.name(links.stream().map(out.isEmpty() ? Link::from : Link::to).toList()),
                standards.shortfall(best).orElseThrow()),
        "on " + members.get(rank).host() + ", " + advice(best));
  }

  private Check ofLink(Link link) {
    return Check.warning(
        SLOW,
        "%s to %s by %s%s: %s"
            .formatted(
                members.get(link.from()),
                members.get(link.to()),
                link.path(),
                link.port() == null ? "" : " on " + link.port(),
                standards.shortfall(link).orElseThrow()),
        "at both ends, " + advice(link));
  }

  private static String advice(Link link) {
    if (link.path().endsWith(Link.TCP)) {
      return "check the interface's rate and errors (ethtool, ip -s link), its cable and switch"
          + " port, traffic shaping (tc qdisc) and other jobs";
    } else if (link.path().endsWith(Link.RDMA)) {
      return "check the port's rate and errors (ibstat, rdma statistic), its cable, and the width"
          + " of the adapter's PCIe link (lspci -vv)";
    }
    return link.path().startsWith(Link.GPU)
        ? "check nvidia-smi nvlink -s, the width of the PCIe link (nvidia-smi -q), and other jobs"
        : "look for other jobs, a CPU quota, and ranks that are bound to the same core";
  }

  private static String range(List<Link> links, ToDoubleFunction<Link> figure) {
    var figures = links.stream().mapToDouble(figure).summaryStatistics();
    return Figures.of(figures.getMin()) + " to " + Figures.of(figures.getMax());
  }

  private static <K> Map<K, List<Link>> by(List<Link> links, Function<Link, K> key) {
    return links.stream().collect(groupingBy(key, TreeMap::new, toList()));
  }
}
