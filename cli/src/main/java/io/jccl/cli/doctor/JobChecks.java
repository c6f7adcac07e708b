package io.jccl.cli.doctor;

import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.mapping;
import static java.util.stream.Collectors.toList;
import static java.util.stream.Collectors.toSet;

import io.jccl.cli.text.RankNames;
import io.jccl.peers.RankLayout;
import java.util.ArrayList;
import java.util.List;
import java.util.TreeMap;

/** What only shows when the ranks are compared. */
final class JobChecks {
  private static final double LATE_SECONDS = 5;

  private JobChecks() {}

  static List<Check> of(List<RankInfo> members, RankLayout layout) {
    List<Check> checks = new ArrayList<>();
    int machines = layout.machines();
    checks.add(
        Check.ok(
            "job",
            "%s on %d %s"
                .formatted(
                    RankNames.count(members.size()),
                    machines,
                    machines == 1 ? "machine" : "machines")));
    members.stream()
        .collect(
            groupingBy(
                RankInfo::host,
                TreeMap::new,
                mapping(member -> layout.machineOf(member.rank()), toSet())))
        .forEach(
            (host, parts) -> {
              if (parts.size() > 1) {
                checks.add(apart(host, parts.size()));
              }
            });
    checks.addAll(late(members));
    return checks;
  }

  private static Check apart(String host, int parts) {
    return Check.info(
        "job",
        ("the ranks on %s count as %d machines, and so share no memory; that needs one network"
                + " namespace, one NCCL_HOSTID, and NCCL_SHM_DISABLE unset")
            .formatted(host, parts));
  }

  /** Init ends for all at once, so whoever waited less came later. No clocks need agree. */
  private static List<Check> late(List<RankInfo> members) {
    double usual =
        members.stream()
            .mapToDouble(RankInfo::waitedSeconds)
            .sorted()
            .toArray()[members.size() / 2];
    List<Check> checks = new ArrayList<>();
    members.stream()
        .filter(member -> usual - member.waitedSeconds() >= LATE_SECONDS)
        .collect(groupingBy(RankInfo::host, TreeMap::new, toList()))
        .forEach(
            (host, late) ->
                checks.add(
                    Check.warning(
                        "late-rank",
                        "%s (%s) came %.0f s after the others"
                            .formatted(
                                RankNames.name(late.stream().map(RankInfo::rank).toList()),
                                host,
                                usual - late.getFirst().waitedSeconds()),
                        "on %s, check the load, the file system that holds Java, and nvidia-smi -pm 1"
                            .formatted(host))));
    return checks;
  }
}
