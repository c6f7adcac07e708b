package io.jccl.cli.nccl;

import static java.util.Comparator.comparingDouble;

import io.jccl.cli.explain.Explanation;
import io.jccl.cli.explain.Finding;
import io.jccl.cli.explain.InputReader;
import io.jccl.cli.explain.Line;
import io.jccl.cli.explain.RunSummary;
import io.jccl.cli.logs.JobLog;
import io.jccl.cli.results.BenchmarkComparer;
import io.jccl.cli.results.BenchmarkJsonReader;
import io.jccl.cli.results.BenchmarkRun;
import io.jccl.cli.results.BenchmarkStore;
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
 * Reads benchmarks, logs and topologies, and groups them into jobs. A log line belongs to the
 * benchmark above it, or else to the first benchmark in its file.
 */
public final class JobReader implements InputReader {
  private static final int MAX_SIMILAR_FINDINGS = 5;

  private final List<JobOutput> jobs = new ArrayList<>();
  private final List<Finding> warnings = new ArrayList<>();
  private final BenchmarkStore store = new BenchmarkStore(this::begin);
  private final TopologyFinder finder = new TopologyFinder(this::addWarning);
  private final BenchmarkJsonReader json = new BenchmarkJsonReader(store, this::addWarning);
  private TableReader tables = new TableReader(store);
  private JobLog log = new JobLog();
  private boolean hasBenchmark;

  /** The latest log from a file without a benchmark. */
  private @Nullable JobLog standaloneLog;

  @Override
  public String kind() {
    return "nccl-tests output or its JSON, NCCL or jccl logs";
  }

  @Override
  public boolean read(Line line) {
    boolean isOther = json.read(line) || finder.read(line) || tables.read(line);
    return log.read(line) || isOther;
  }

  private void begin(BenchmarkRun benchmark) {
    log = hasBenchmark ? new JobLog() : log;
    hasBenchmark = true;
    jobs.add(new JobOutput(Optional.of(benchmark), log));
  }

  private void addWarning(Finding warning) {
    if (warnings.size() < MAX_SIMILAR_FINDINGS) {
      warnings.add(warning);
    }
  }

  @Override
  public void endFile() {
    tables.end();
    json.end();
    finder.end();
    if (!hasBenchmark
        && log.first().isPresent()
        && (standaloneLog == null || !standaloneLog.mergeIfSameJob(log))) {
      if (jobs.size() >= 2 * BenchmarkStore.MAX_RUNS) {
        throw new IllegalArgumentException(
            "the files hold over " + jobs.size() + " jobs; give fewer files");
      }
      standaloneLog = log;
      jobs.add(new JobOutput(Optional.empty(), log));
    }
    tables = new TableReader(store);
    log = new JobLog();
    hasBenchmark = false;
  }

  @Override
  public Explanation explain() {
    List<JobOutput> all = jobs.stream().filter(job -> !mergeIntoBenchmark(job)).toList();
    BenchmarkComparer comparer = new BenchmarkComparer();
    List<RunSummary> runs = new ArrayList<>();
    Map<List<Object>, Map<Integer, Finding>> findingsByKind = new LinkedHashMap<>();
    for (JobOutput job : all) {
      Explanation one = job.explain(runs.size() + 1, finder, comparer);
      runs.addAll(one.runs());
      for (Finding finding : one.findings()) {
        findingsByKind
            .computeIfAbsent(List.of(finding.id(), finding.severity()), _ -> new LinkedHashMap<>())
            .put(runs.size(), finding);
      }
    }
    List<Finding> findings = new ArrayList<>();
    findingsByKind
        .values()
        .forEach(byRun -> findings.addAll(all.size() > 1 ? labelWithRuns(byRun) : byRun.values()));
    findings.addAll(warnings);
    store.overflowWarning().ifPresent(findings::add);
    fastest(runs).ifPresent(findings::add);
    if (runs.isEmpty()) {
      finder.unusedTopologyWarning().ifPresent(findings::add);
    }
    return new Explanation(runs, findings);
  }

  private boolean mergeIntoBenchmark(JobOutput job) {
    return job.benchmark().isEmpty()
        && jobs.stream()
            .anyMatch(other -> other.owns(job.log()) && other.log().mergeIfSameJob(job.log()));
  }

  /** Prefixes findings of one kind with their run numbers, and merges identical ones. */
  private static List<Finding> labelWithRuns(Map<Integer, Finding> byRun) {
    Map<Finding, List<Integer>> runs = new LinkedHashMap<>();
    byRun.forEach((run, finding) -> runs.computeIfAbsent(finding, _ -> new ArrayList<>()).add(run));
    List<Finding> labelled = new ArrayList<>();
    runs.forEach(
        (finding, numbers) -> {
          String which = RankNames.name(numbers).replace("rank", "Run");
          labelled.add(finding.withText(which + ": " + finding.text()));
        });
    if (labelled.size() <= MAX_SIMILAR_FINDINGS) {
      return labelled;
    }
    Finding last = labelled.get(MAX_SIMILAR_FINDINGS - 1);
    String rest =
        " Similar findings occur in "
            + Units.count(labelled.size() - MAX_SIMILAR_FINDINGS, "more run")
            + ".";
    labelled.set(MAX_SIMILAR_FINDINGS - 1, last.withText(last.text() + rest));
    return labelled.subList(0, MAX_SIMILAR_FINDINGS);
  }

  private static Optional<Finding> fastest(List<RunSummary> runs) {
    List<RunSummary> measured = runs.stream().filter(run -> run.rows() > 0).toList();
    if (measured.size() < 2) {
      return Optional.empty();
    }
    RunSummary best = Collections.max(measured, comparingDouble(JobReader::peak));
    String text =
        "Of %d benchmarks, run %d has the highest peak, %s."
            .formatted(measured.size(), runs.indexOf(best) + 1, Units.rate(peak(best)));
    return Optional.of(Finding.info("comparison", text));
  }

  private static double peak(RunSummary run) {
    return Objects.requireNonNull(run.peakBusbw());
  }
}
