package io.jccl.cli.nccl;

import io.jccl.cli.explain.Explanation;
import io.jccl.cli.explain.Finding;
import io.jccl.cli.explain.Line;
import io.jccl.cli.explain.Links;
import io.jccl.cli.explain.Run;
import io.jccl.cli.explain.Run.Point;
import io.jccl.cli.logs.Connections;
import io.jccl.cli.logs.Diagnosis;
import io.jccl.cli.logs.Log;
import io.jccl.cli.results.Benchmark;
import io.jccl.cli.results.Comparer;
import io.jccl.cli.results.Review;
import io.jccl.cli.results.Seat;
import io.jccl.cli.results.Verdict;
import io.jccl.cli.text.RankNames;
import io.jccl.cli.text.Units;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/** A benchmark with what it logged, or a log alone. */
record Job(Optional<Benchmark> benchmark, Log log) {
  Line first() {
    return benchmark.map(Benchmark::first).or(log::first).orElseThrow();
  }

  /** Whether a log from another file is this benchmark's. */
  boolean owns(Log other) {
    return seats().stream().anyMatch(seat -> other.hasProcess(seat.pid(), seat.host()));
  }

  private List<Seat> seats() {
    return benchmark.map(Benchmark::seats).orElse(List.of());
  }

  Explanation explain(int number, Machines machines, Comparer comparer) {
    Connections connections = new Connections(log, benchmark.map(Benchmark::hosts).orElse(0L));
    List<Finding> findings =
        new ArrayList<>(
            Diagnosis.of(connections, benchmark.filter(Benchmark::hasEnded).isPresent()));
    benchmark.map(Review::of).ifPresent(findings::addAll);
    Optional<Point> peak = benchmark.flatMap(Benchmark::peak);
    Optional<Verdict> verdict =
        benchmark
            .filter(run -> run.measuresLinks() && peak.isPresent())
            .flatMap(
                run ->
                    links(run, connections, machines, findings)
                        .map(links -> new Verdict(run, peak.orElseThrow(), links)));
    verdict.map(Verdict::finding).ifPresent(findings::add);
    Optional<Integer> ranks = benchmark.flatMap(Benchmark::ranks).or(connections::ranks);
    Run run =
        new Run(
            title(number, ranks),
            ranks.orElse(null),
            benchmark.map(Benchmark::rowCount).orElse(0),
            peak.map(Point::busbw).orElse(null),
            benchmark.flatMap(Benchmark::figures).orElse(null),
            verdict.map(Verdict::rating).orElse(null),
            benchmark.flatMap(each -> comparer.next(number, each)).orElse(null),
            connections.setup().orElse(null));
    return new Explanation(List.of(run), findings);
  }

  /** By a topology if there is one that tells, else by the log; if by neither, it says why. */
  private Optional<Links> links(
      Benchmark run, Connections connections, Machines machines, List<Finding> findings) {
    boolean isAcross = run.hosts() > 1 || connections.usesNetwork();
    Optional<Links> nics = connections.nics().filter(_ -> isAcross);
    Optional<Machine> machine = machines.of(run.first());
    Machine.Reading reading =
        machine.map(it -> it.read(run, isAcross, nics)).orElseGet(machines::silence);
    Optional<Links> links = reading.links().or(() -> nics).or(connections::plan);
    if (links.isEmpty()) {
      findings.add(
          Finding.info(
                  "links-unknown", "Whether the bandwidth is good cannot be told: " + reading.gap())
              .citing(machine.map(Machine::first).stream().toList()));
    }
    return links;
  }

  private String title(int number, Optional<Integer> ranks) {
    List<String> parts = new ArrayList<>();
    parts.add(benchmark.map(run -> run.collective().orElse("benchmark")).orElse("log"));
    long hosts = benchmark.filter(Benchmark::listsAllRanks).map(Benchmark::hosts).orElse(0L);
    parts.add(
        ranks.map(RankNames::count).orElse("ranks unknown")
            + (hosts > 0 ? " on " + Units.count(hosts, "host") : ""));
    seats().stream()
        .map(Seat::model)
        .filter(m -> !m.isEmpty())
        .distinct()
        .limit(2)
        .forEach(parts::add);
    benchmark.flatMap(Benchmark::tool).ifPresent(parts::add);
    String more = log.files() > 1 ? ", with " + Units.count(log.files(), "log file") : "";
    return "Run %d: %s (%s%s)".formatted(number, String.join(", ", parts), first().place(), more);
  }
}
