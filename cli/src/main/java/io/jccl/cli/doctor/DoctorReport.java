package io.jccl.cli.doctor;

import io.jccl.cli.doctor.Check.Status;
import io.jccl.cli.text.RankNames;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import org.jspecify.annotations.Nullable;

/**
 * The report that {@code jccl doctor} prints. The components of this record and its nested records
 * are JSON keys.
 *
 * @param hosts the host of each rank, or only this rank's host if it reports alone
 */
public record DoctorReport(List<String> hosts, List<Finding> checks, List<LinkMeasurement> links) {
  /** The ids of the checks, in the order in which they are printed. */
  private static final List<String> IDS =
      List.of(
          ("java cores memory open-files memory-lock shared-memory driver nvrtc gpus peer-access"
                  + " gpu-use interfaces rdma settings job late-rank links slow-link all-reduce")
              .split(" "));

  private static final String ROW = "%-8s %-14s %s";
  private static final int MAX_HOSTS_LISTED = 3;

  /** A {@link Check} and the ranks that had this result. */
  record Finding(
      String id, Status status, String text, @Nullable String fix, List<Integer> ranks) {}

  /** Builds the report from each rank's checks. Identical results are merged into one finding. */
  static DoctorReport of(
      List<String> hosts, List<List<Check>> byRank, List<LinkMeasurement> links) {
    Map<Check, List<Integer>> merged = new LinkedHashMap<>();
    for (int rank = 0; rank < byRank.size(); rank++) {
      for (Check check : byRank.get(rank)) {
        merged.computeIfAbsent(check, _ -> new ArrayList<>()).add(rank);
      }
    }
    List<Finding> findings = new ArrayList<>();
    merged.forEach(
        (check, ranks) ->
            findings.add(
                new Finding(check.id(), check.status(), check.text(), check.fix(), ranks)));
    findings.sort(Comparator.comparingInt(finding -> IDS.indexOf(finding.id())));
    return new DoctorReport(hosts, findings, links);
  }

  public boolean hasErrors() {
    return count(Status.ERROR) > 0;
  }

  @Override
  public String toString() {
    StringJoiner lines = new StringJoiner("\n");
    for (Finding finding : checks) {
      lines.add(
          ROW.formatted(finding.status(), finding.id(), rankPrefix(finding) + finding.text()));
      if (finding.fix() != null) {
        lines.add(ROW.formatted("", "", "Fix: " + finding.fix()));
      }
    }
    String scope =
        hosts.size() == 1 ? " on " + hosts.getFirst() : " in " + RankNames.count(hosts.size());
    return lines
        + "\n\n"
        + formatCount(Status.ERROR)
        + " and "
        + formatCount(Status.WARNING)
        + scope
        + ".";
  }

  private String rankPrefix(Finding finding) {
    if (finding.ranks().size() == hosts.size()) {
      return "";
    }
    List<String> names = finding.ranks().stream().map(hosts::get).distinct().toList();
    return "[%s on %s] "
        .formatted(
            RankNames.name(finding.ranks()),
            names.size() > MAX_HOSTS_LISTED ? names.size() + " hosts" : String.join(", ", names));
  }

  private String formatCount(Status status) {
    return count(status) + " " + status + (count(status) == 1 ? "" : "s");
  }

  private long count(Status status) {
    return checks.stream().filter(finding -> finding.status() == status).count();
  }
}
