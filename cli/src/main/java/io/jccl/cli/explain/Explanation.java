package io.jccl.cli.explain;

import static java.util.Comparator.comparing;

import io.jccl.cli.explain.Finding.Severity;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/** What some input shows, the gravest finding first. The components are JSON keys. */
public record Explanation(List<RunSummary> runs, List<Finding> findings) {
  public Explanation {
    findings = findings.stream().sorted(comparing(Finding::severity)).toList();
  }

  public Explanation and(Explanation other) {
    return new Explanation(
        Stream.concat(runs.stream(), other.runs.stream()).toList(),
        Stream.concat(findings.stream(), other.findings.stream()).toList());
  }

  /** What to say if there is nothing to warn of. */
  public Optional<String> allClear() {
    return findings.stream().allMatch(finding -> finding.severity() == Severity.INFO)
        ? Optional.of("There is nothing to warn of.")
        : Optional.empty();
  }
}
