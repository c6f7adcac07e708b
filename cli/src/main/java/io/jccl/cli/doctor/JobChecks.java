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

/** Runs the checks that compare ranks: their layout on machines, and when they joined. */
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
        ("the ranks on %s count as %d machines, and so share no memory; to share memory they need"
                + " the same network namespace, the same NCCL_HOSTID, and NCCL_SHM_DISABLE unset")
            .formatted(host, parts));
  }

  /**
   * Warns about ranks that joined late. Init finishes on all ranks at once, so a rank that waited
   * less arrived later. This needs no synchronized clocks.
   */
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
                        "%s (%s) joined %.0f s after the others"
                            .formatted(
                                RankNames.name(late.stream().map(RankInfo::rank).toList()),
                                host,
                                usual - late.getFirst().waitedSeconds()),
                        "on %s, check the load, the file system that holds Java, and nvidia-smi -pm 1"
                            .formatted(host))));
    return checks;
  }
}
