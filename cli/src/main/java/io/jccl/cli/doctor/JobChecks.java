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

  static List<Check> of(List<RankInfo> rankInfos, RankLayout layout) {
    List<Check> checks = new ArrayList<>();
    int machines = layout.machines();
    checks.add(
        Check.ok(
            "job",
            "%s on %d %s"
                .formatted(
                    RankNames.count(rankInfos.size()),
                    machines,
                    machines == 1 ? "machine" : "machines")));
    rankInfos.stream()
        .collect(
            groupingBy(
                RankInfo::host,
                TreeMap::new,
                mapping(rankInfo -> layout.machineOf(rankInfo.rank()), toSet())))
        .forEach(
            (host, hostMachines) -> {
              if (hostMachines.size() > 1) {
                checks.add(splitHostInfo(host, hostMachines.size()));
              }
            });
    checks.addAll(lateRankWarnings(rankInfos));
    return checks;
  }

  private static Check splitHostInfo(String host, int hostMachines) {
    return Check.info(
        "job",
        ("the ranks on %s count as %d machines, and so share no memory; to share memory they need"
                + " the same network namespace, the same NCCL_HOSTID, and NCCL_SHM_DISABLE unset")
            .formatted(host, hostMachines));
  }

  /**
   * Warns about ranks that joined late. Init finishes on all ranks at once, so a rank that waited
   * less arrived later. This needs no synchronized clocks.
   */
  private static List<Check> lateRankWarnings(List<RankInfo> rankInfos) {
    double medianWait =
        rankInfos.stream()
            .mapToDouble(RankInfo::waitedSeconds)
            .sorted()
            .toArray()[rankInfos.size() / 2];
    List<Check> checks = new ArrayList<>();
    rankInfos.stream()
        .filter(rankInfo -> medianWait - rankInfo.waitedSeconds() >= LATE_SECONDS)
        .collect(groupingBy(RankInfo::host, TreeMap::new, toList()))
        .forEach(
            (host, lateRanks) ->
                checks.add(
                    Check.warning(
                        "late-rank",
                        "%s (%s) joined %.0f s after the others"
                            .formatted(
                                RankNames.name(lateRanks.stream().map(RankInfo::rank).toList()),
                                host,
                                medianWait - lateRanks.getFirst().waitedSeconds()),
                        "on %s, check the load, the file system that holds Java, and nvidia-smi -pm 1"
                            .formatted(host))));
    return checks;
  }
}
