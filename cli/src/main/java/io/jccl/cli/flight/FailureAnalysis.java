package io.jccl.cli.flight;

import static java.util.stream.Collectors.joining;

import io.jccl.cli.explain.Finding;
import io.jccl.cli.text.RankNames;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;

/**
 * Determines why one communicator failed. The recorded calls are the best evidence. If too few of
 * them are available, the first error is used instead.
 */
final class FailureAnalysis {
  private static final int MOST_SUSPECTS = 4;
  private static final int MOST_OTHER_ERRORS = 3;

  private final CommunicatorRecords records;
  private final ProcessIndex processes;
  private final WaitForGraph graph;

  /** The prefix of each finding, which names the communicator. */
  private final String label;

  FailureAnalysis(CommunicatorRecords records, ProcessIndex processes) {
    this.records = records;
    this.processes = processes;
    graph = new WaitForGraph(records);
    label = records.name() + ": ";
  }

  List<Finding> findings() {
    List<Finding> findings = new ArrayList<>();
    Optional<String> disagreement = MismatchFinder.in(records);
    disagreement.ifPresent(text -> findings.add(Finding.error("call-mismatch", label + text)));
    records
        .firstFailure()
        .ifPresent(
            first -> {
              if (disagreement.isEmpty() || first.isOwn() || first.isSecondHand()) {
                findings.add(cause(first));
              }
              findings.addAll(otherErrors(first));
              findings.add(Finding.info("first-error", label + report(first)));
            });
    findings.addAll(gaps());
    return findings;
  }

  private Finding cause(RecordedFailure first) {
    if (first.isOwn()) {
      return ownFailure(first);
    }
    if (first.isSecondHand()) {
      return departure(first);
    }
    // Receives that were submitted in advance can form a cycle too, although they block no rank.
    Set<Integer> blamed = first.blamed().keySet();
    if (first.isTimeout() && !blamed.isEmpty() && blamed.stream().noneMatch(this::wasWaiting)) {
      return lateness(first);
    }
    return graph
        .circle()
        .map(circle -> Finding.error("deadlock", label + "ranks waited for each other: " + circle))
        .orElseGet(() -> first.isTimeout() ? lateness(first) : mismatch(first));
  }

  private boolean wasWaiting(int rank) {
    return graph.isWaiting(rank) && !suspect(rank).cameLater();
  }

  private Finding mismatch(RecordedFailure report) {
    return Finding.error(
        report.isDeadlock() ? "deadlock" : "call-mismatch", label + report(report));
  }

  /**
   * Reports a failure that began on the rank itself. It is only a warning if another communicator
   * of the process had failed earlier, because programs then abort their remaining communicators.
   */
  private Finding ownFailure(RecordedFailure failure) {
    SuspectRank suspect = suspect(failure.rank());
    String text = label + "rank " + failure.rank() + " failed (" + failure + ")";
    return suspect
        .earlierFailure()
        .map(
            earlier ->
                Finding.warning("rank-failed", text + ", after " + earlier.name() + " had failed."))
        .orElseGet(() -> Finding.error("rank-failed", text + ". " + suspect.whereabouts()));
  }

  private Finding departure(RecordedFailure report) {
    List<Integer> blamed =
        report.blamed().isEmpty() ? seenDead() : List.copyOf(report.blamed().keySet());
    if (blamed.isEmpty()) {
      String text =
          "a rank died, failed or left, and no record says which. It was not rank %d, which only learnt of it (%s)."
              .formatted(report.rank(), report);
      return Finding.error("rank-failed", label + text);
    }
    // If the rank had no local peer, only the exception's message shows that it died.
    boolean died = suspect(blamed.getFirst()).wasSeen("dead") || report.tellsOfDeath();
    String otherwise = report.text().isEmpty() ? "died, failed or left" : "failed or left";
    return died ? accuse("rank-died", blamed, "died") : accuse("rank-failed", blamed, otherwise);
  }

  private List<Integer> seenDead() {
    return records.records().stream()
        .map(FlightRecord::rank)
        .filter(rank -> suspect(rank).wasSeen("dead"))
        .toList();
  }

  private Finding lateness(RecordedFailure timeout) {
    List<Integer> late =
        timeout.blamed().isEmpty() ? graph.latecomers() : List.copyOf(timeout.blamed().keySet());
    if (late.isEmpty()) {
      return Finding.error("timeout", label + report(timeout));
    }
    return late.stream().map(this::suspect).limit(MOST_SUSPECTS).allMatch(SuspectRank::wasSilent)
        ? accuse("rank-silent", late, "did not answer in time, being stopped or cut off")
        : accuse("rank-late", late, "did not arrive in time");
  }

  private Finding accuse(String id, List<Integer> ranks, String deed) {
    String whereabouts =
        ranks.stream()
            .limit(MOST_SUSPECTS)
            .map(rank -> suspect(rank).whereabouts())
            .collect(joining(" "));
    return Finding.error(id, label + RankNames.name(ranks) + " " + deed + ". " + whereabouts);
  }

  private SuspectRank suspect(int rank) {
    return new SuspectRank(rank, records, processes);
  }

  /**
   * Reports errors that blame different ranks than the first error does, as happens on the other
   * side of a network partition.
   */
  private List<Finding> otherErrors(RecordedFailure first) {
    Set<Set<Integer>> told = new HashSet<>(List.of(Set.of(), culprits(first)));
    return records.failures().stream()
        .filter(failure -> told.add(culprits(failure)))
        .limit(MOST_OTHER_ERRORS)
        .map(failure -> Finding.warning("other-error", label + report(failure)))
        .toList();
  }

  private static Set<Integer> culprits(RecordedFailure failure) {
    return failure.isOwn() ? Set.of(failure.rank()) : failure.blamed().keySet();
  }

  private static String report(RecordedFailure failure) {
    return "rank " + failure.rank() + " got " + failure;
  }

  private List<Finding> gaps() {
    List<Finding> gaps = new ArrayList<>();
    BitSet missing = records.ranksWithoutRecord();
    if (!missing.isEmpty()) {
      String text =
          "there is no record of %s. A rank writes one when it learns of the failure, on its own machine."
              .formatted(RankNames.name(missing));
      gaps.add(Finding.warning("record-missing", label + text));
    }
    List<Integer> cut =
        records.records().stream().filter(r -> !r.isWhole()).map(FlightRecord::rank).toList();
    if (!cut.isEmpty()) {
      String text = "lines are missing or damaged in the record of " + RankNames.name(cut) + ".";
      gaps.add(Finding.warning("record-cut-short", label + text));
    }
    return gaps;
  }
}
