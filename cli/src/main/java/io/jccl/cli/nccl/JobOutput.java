package io.jccl.cli.nccl;

import io.jccl.cli.explain.Explanation;
import io.jccl.cli.explain.Finding;
import io.jccl.cli.explain.Line;
import io.jccl.cli.explain.LinkCapacity;
import io.jccl.cli.explain.RunSummary;
import io.jccl.cli.explain.RunSummary.Point;
import io.jccl.cli.logs.JobLog;
import io.jccl.cli.logs.LogDiagnosis;
import io.jccl.cli.logs.LoggedConnections;
import io.jccl.cli.results.BandwidthRating;
import io.jccl.cli.results.BenchmarkChecks;
import io.jccl.cli.results.BenchmarkComparer;
import io.jccl.cli.results.BenchmarkRun;
import io.jccl.cli.results.ListedRank;
import io.jccl.cli.text.RankNames;
import io.jccl.cli.text.Units;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/** The output of one job: a benchmark with its log, or a log alone. */
record JobOutput(Optional<BenchmarkRun> benchmark, JobLog log) {
  Line first() {
    return benchmark.map(BenchmarkRun::first).or(log::first).orElseThrow();
  }

  /** Whether a log from another file was written by one of this benchmark's processes. */
  boolean owns(JobLog other) {
    return listedRanks().stream().anyMatch(rank -> other.hasProcess(rank.pid(), rank.host()));
  }

  private List<ListedRank> listedRanks() {
    return benchmark.map(BenchmarkRun::listedRanks).orElse(List.of());
  }

  Explanation explain(int number, TopologyFinder finder, BenchmarkComparer comparer) {
    LoggedConnections connections =
        new LoggedConnections(log, benchmark.map(BenchmarkRun::hosts).orElse(0L));
    List<Finding> findings =
        new ArrayList<>(
            LogDiagnosis.of(connections, benchmark.filter(BenchmarkRun::hasEnded).isPresent()));
    benchmark.map(BenchmarkChecks::of).ifPresent(findings::addAll);
    Optional<Point> peak = benchmark.flatMap(BenchmarkRun::peak);
    Optional<BandwidthRating> rating =
        benchmark
            .filter(run -> run.measuresLinks() && peak.isPresent())
            .flatMap(
                run ->
                    linkCapacity(run, connections, finder, findings)
                        .map(links -> new BandwidthRating(run, peak.orElseThrow(), links)));
    rating.map(BandwidthRating::finding).ifPresent(findings::add);
    Optional<Integer> ranks = benchmark.flatMap(BenchmarkRun::ranks).or(connections::ranks);
    RunSummary run =
        new RunSummary(
            title(number, ranks),
            ranks.orElse(null),
            benchmark.map(BenchmarkRun::rowCount).orElse(0),
            peak.map(Point::busbw).orElse(null),
            benchmark.flatMap(BenchmarkRun::figures).orElse(null),
            rating.map(BandwidthRating::rating).orElse(null),
            benchmark.flatMap(each -> comparer.compare(number, each)).orElse(null),
            connections.setup().orElse(null));
    return new Explanation(List.of(run), findings);
  }

  /**
   * Returns the capacity of the links, from a topology if possible and otherwise from the log. If
   * neither gives it, this adds a finding that says what is missing.
   */
  private Optional<LinkCapacity> linkCapacity(
      BenchmarkRun run,
      LoggedConnections connections,
      TopologyFinder finder,
      List<Finding> findings) {
    boolean usesNetwork = run.hosts() > 1 || connections.usesNetwork();
    Optional<LinkCapacity> nics = connections.nicCapacity().filter(_ -> usesNetwork);
    Optional<MachineTopology> machine = finder.topologyFor(run.first());
    MachineTopology.CapacityLookup lookup =
        machine
            .map(it -> it.capacityFor(run, usesNetwork, nics))
            .orElseGet(finder::missingTopology);
    Optional<LinkCapacity> links = lookup.links().or(() -> nics).or(connections::ncclEstimate);
    if (links.isEmpty()) {
      findings.add(
          Finding.info("links-unknown", "The bandwidth cannot be rated: " + lookup.whatIsMissing())
              .withEvidence(machine.map(MachineTopology::first).stream().toList()));
    }
    return links;
  }

  private String title(int number, Optional<Integer> ranks) {
    List<String> parts = new ArrayList<>();
    parts.add(benchmark.map(run -> run.collective().orElse("benchmark")).orElse("log"));
    long hosts = benchmark.filter(BenchmarkRun::listsAllRanks).map(BenchmarkRun::hosts).orElse(0L);
    parts.add(
        ranks.map(RankNames::count).orElse("ranks unknown")
            + (hosts > 0 ? " on " + Units.count(hosts, "host") : ""));
    listedRanks().stream()
        .map(ListedRank::model)
        .filter(m -> !m.isEmpty())
        .distinct()
        .limit(2)
        .forEach(parts::add);
    benchmark.flatMap(BenchmarkRun::tool).ifPresent(parts::add);
    String more = log.files() > 1 ? ", with " + Units.count(log.files(), "log file") : "";
    return "Run %d: %s (%s%s)"
        .formatted(number, String.join(", ", parts), first().location(), more);
  }
}
