package io.jccl.cli.nccl;

import static java.util.Comparator.comparingDouble;

import io.jccl.cli.explain.Explanation;
import io.jccl.cli.explain.Finding;
import io.jccl.cli.explain.Line;
import io.jccl.cli.explain.Reader;
import io.jccl.cli.explain.Run;
import io.jccl.cli.logs.Log;
import io.jccl.cli.results.Benchmark;
import io.jccl.cli.results.Comparer;
import io.jccl.cli.results.JsonReader;
import io.jccl.cli.results.Shelf;
import io.jccl.cli.results.TableReader;
import io.jccl.cli.text.RankNames;
import io.jccl.cli.text.Units;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * Reads benchmarks, logs and topologies, and sorts them into jobs. A log line belongs to the
 * benchmark above it, or else to the first in its file.
 */
public final class JobReader implements Reader {
  private static final int MOST_ALIKE = 5;

  private final List<Job> jobs = new ArrayList<>();
  private final List<Finding> complaints = new ArrayList<>();
  private final Shelf shelf = new Shelf(this::begin);
  private final Machines machines = new Machines(this::complain);
  private final JsonReader json = new JsonReader(shelf, this::complain);
  private TableReader tables = new TableReader(shelf);
  private Log log = new Log();
  private boolean hasBenchmark;

  /** The latest log that had a file to itself. */
  private @Nullable Log loneLog;

  @Override
  public String kind() {
    return "nccl-tests output or its JSON, NCCL or jccl logs";
  }

  @Override
  public boolean read(Line line) {
    boolean isOther = json.read(line) || machines.read(line) || tables.read(line);
    return log.read(line) || isOther;
  }

  private void begin(Benchmark benchmark) {
    log = hasBenchmark ? new Log() : log;
    hasBenchmark = true;
    jobs.add(new Job(Optional.of(benchmark), log));
  }

  private void complain(Finding complaint) {
    if (complaints.size() < MOST_ALIKE) {
      complaints.add(complaint);
    }
  }

  @Override
  public void endFile() {
    tables.end();
    json.end();
    machines.end();
    if (!hasBenchmark && log.first().isPresent() && (loneLog == null || !loneLog.absorb(log))) {
      if (jobs.size() >= 2 * Shelf.MOST_RUNS) {
        throw new IllegalArgumentException(
            "the files are of over " + jobs.size() + " jobs; give fewer");
      }
      loneLog = log;
      jobs.add(new Job(Optional.empty(), log));
    }
    tables = new TableReader(shelf);
    log = new Log();
    hasBenchmark = false;
  }

  @Override
  public Explanation explain() {
    List<Job> all = jobs.stream().filter(job -> !joinsItsBenchmark(job)).toList();
    Comparer comparer = new Comparer();
    List<Run> runs = new ArrayList<>();
    Map<List<Object>, Map<Integer, Finding>> alike = new LinkedHashMap<>();
    for (Job job : all) {
      Explanation one = job.explain(runs.size() + 1, machines, comparer);
      runs.addAll(one.runs());
      for (Finding finding : one.findings()) {
        alike
            .computeIfAbsent(List.of(finding.id(), finding.severity()), _ -> new LinkedHashMap<>())
            .put(runs.size(), finding);
      }
    }
    List<Finding> findings = new ArrayList<>();
    alike
        .values()
        .forEach(byRun -> findings.addAll(all.size() > 1 ? named(byRun) : byRun.values()));
    findings.addAll(complaints);
    shelf.complaint().ifPresent(findings::add);
    fastest(runs).ifPresent(findings::add);
    if (runs.isEmpty()) {
      machines.idleness().ifPresent(findings::add);
    }
    return new Explanation(runs, findings);
  }

  private boolean joinsItsBenchmark(Job job) {
    return job.benchmark().isEmpty()
        && jobs.stream().anyMatch(other -> other.owns(job.log()) && other.log().absorb(job.log()));
  }

  /** Findings of one kind, each with its run. Those that say the same are said once. */
  private static List<Finding> named(Map<Integer, Finding> byRun) {
    Map<Finding, List<Integer>> runs = new LinkedHashMap<>();
    byRun.forEach((run, finding) -> runs.computeIfAbsent(finding, _ -> new ArrayList<>()).add(run));
    List<Finding> named = new ArrayList<>();
    runs.forEach(
        (finding, numbers) -> {
          String which = RankNames.name(numbers).replace("rank", "Run");
          named.add(finding.saying(which + ": " + finding.text()));
        });
    if (named.size() <= MOST_ALIKE) {
      return named;
    }
    Finding last = named.get(MOST_ALIKE - 1);
    String rest =
        " The like is found in " + Units.count(named.size() - MOST_ALIKE, "more run") + ".";
    named.set(MOST_ALIKE - 1, last.saying(last.text() + rest));
    return named.subList(0, MOST_ALIKE);
  }

  private static Optional<Finding> fastest(List<Run> runs) {
    List<Run> measured = runs.stream().filter(run -> run.rows() > 0).toList();
    if (measured.size() < 2) {
      return Optional.empty();
    }
    Run best = Collections.max(measured, comparingDouble(JobReader::peak));
    String text =
        "Of %d benchmarks, run %d has the highest peak, %s."
            .formatted(measured.size(), runs.indexOf(best) + 1, Units.rate(peak(best)));
    return Optional.of(Finding.info("comparison", text));
  }

  private static double peak(Run run) {
    return Objects.requireNonNull(run.peakBusbw());
  }
}
