package io.jccl.cli.explain;

import static java.util.Comparator.comparing;

import java.util.List;
import java.util.stream.Stream;

/** What some input shows, the gravest finding first. The components are JSON keys. */
public record Explanation(List<Run> runs, List<Finding> findings) {
  public Explanation {
    findings = findings.stream().sorted(comparing(Finding::severity)).toList();
  }

  public Explanation and(Explanation other) {
    return new Explanation(
        Stream.concat(runs.stream(), other.runs.stream()).toList(),
        Stream.concat(findings.stream(), other.findings.stream()).toList());
  }

  public void print() {
    runs.forEach(run -> System.out.println(run.title()));
    findings.forEach(finding -> System.out.println("\n" + finding));
  }
}
