package io.jccl.cli.explain;

import static java.util.Comparator.comparing;

import io.jccl.cli.explain.Finding.Severity;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/** The runs and findings in some input, most severe finding first. The components are JSON keys. */
public record Explanation(List<RunSummary> runs, List<Finding> findings) {
  public Explanation {
    findings = findings.stream().sorted(comparing(Finding::severity)).toList();
  }

  public Explanation merge(Explanation other) {
    return new Explanation(
        Stream.concat(runs.stream(), other.runs.stream()).toList(),
        Stream.concat(findings.stream(), other.findings.stream()).toList());
  }

  /** Returns the message to print if there are no errors or warnings. */
  public Optional<String> allClear() {
    return findings.stream().allMatch(finding -> finding.severity() == Severity.INFO)
        ? Optional.of("There are no errors or warnings.")
        : Optional.empty();
  }
}
