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
  private static final int MAX_SUSPECTS = 4;
  private static final int MAX_OTHER_ERRORS = 3;

  private final CommunicatorRecords records;
  private final ProcessIndex processes;
  private final WaitForGraph graph;

  /** The prefix of each finding, which names the communicator. */
  private final String prefix;

  FailureAnalysis(CommunicatorRecords records, ProcessIndex processes) {
    this.records = records;
    this.processes = processes;
    graph = new WaitForGraph(records);
    prefix = records.name() + ": ";
  }

  List<Finding> findings() {
    List<Finding> findings = new ArrayList<>();
    Optional<String> mismatch = MismatchFinder.find(records);
    mismatch.ifPresent(text -> findings.add(Finding.error("call-mismatch", prefix + text)));
    records
        .firstFailure()
        .ifPresent(
            first -> {
              if (mismatch.isEmpty() || first.isLocal() || first.isPeerFailure()) {
                findings.add(cause(first));
              }
              findings.addAll(otherErrors(first));
              findings.add(Finding.info("first-error", prefix + describe(first)));
            });
    findings.addAll(missingData());
    return findings;
  }

  private Finding cause(RecordedFailure first) {
    if (first.isLocal()) {
      return ownFailure(first);
    }
    if (first.isPeerFailure()) {
      return peerFailure(first);
    }
    // Receives that were submitted in advance can form a cycle too, although they block no rank.
    Set<Integer> blamed = first.blamed().keySet();
    if (first.isTimeout() && !blamed.isEmpty() && blamed.stream().noneMatch(this::wasWaiting)) {
      return timeoutCause(first);
    }
    return graph
        .cycle()
        .map(cycle -> Finding.error("deadlock", prefix + "ranks waited for each other: " + cycle))
        .orElseGet(() -> first.isTimeout() ? timeoutCause(first) : mismatch(first));
  }

  private boolean wasWaiting(int rank) {
    return graph.isWaiting(rank) && !suspect(rank).wroteRecordAfterArriving();
  }

  private Finding mismatch(RecordedFailure report) {
    return Finding.error(
        report.isDeadlock() ? "deadlock" : "call-mismatch", prefix + describe(report));
  }

  /**
   * Reports a failure that began on the rank itself. It is only a warning if another communicator
   * of the process had failed earlier, because programs then abort their remaining communicators.
   */
  private Finding ownFailure(RecordedFailure failure) {
    SuspectRank suspect = suspect(failure.rank());
    String text = prefix + "rank " + failure.rank() + " failed (" + failure + ")";
    return suspect
        .earlierFailure()
        .map(
            earlier ->
                Finding.warning("rank-failed", text + ", after " + earlier.name() + " had failed."))
        .orElseGet(() -> Finding.error("rank-failed", text + ". " + suspect.describe()));
  }

  private Finding peerFailure(RecordedFailure report) {
    List<Integer> blamed =
        report.blamed().isEmpty() ? seenDead() : List.copyOf(report.blamed().keySet());
    if (blamed.isEmpty()) {
      String text =
          "a rank died, failed or left, and no record says which. It was not rank %d, which only learnt of it (%s)."
              .formatted(report.rank(), report);
      return Finding.error("rank-failed", prefix + text);
    }
    if (report.reportsCutOff()) {
      return blame(
          "rank-failed",
          blamed,
          "heard no other machine, so either its own network was down or those machines were");
    }
    // If the rank had no local peer, only the exception's message shows that it died.
    boolean died = suspect(blamed.getFirst()).wasObservedAs("dead") || report.reportsDeath();
    String otherwise =
        report.text().isEmpty()
            ? "died, failed or left"
            : report.reportsSilence()
                ? "could not be reached, so its machine or a network was down"
                : "failed or left";
    return died ? blame("rank-died", blamed, "died") : blame("rank-failed", blamed, otherwise);
  }

  private List<Integer> seenDead() {
    return records.records().stream()
        .map(FlightRecord::rank)
        .filter(rank -> suspect(rank).wasObservedAs("dead"))
        .toList();
  }

  private Finding timeoutCause(RecordedFailure timeout) {
    List<Integer> late =
        timeout.blamed().isEmpty() ? graph.stragglers() : List.copyOf(timeout.blamed().keySet());
    if (late.isEmpty()) {
      return Finding.error("timeout", prefix + describe(timeout));
    }
    return late.stream().map(this::suspect).limit(MAX_SUSPECTS).allMatch(SuspectRank::wasSilent)
        ? blame("rank-silent", late, "did not answer in time, being stopped or cut off")
        : blame("rank-late", late, "did not arrive in time");
  }

  private Finding blame(String id, List<Integer> ranks, String whatHappened) {
    String descriptions =
        ranks.stream()
            .limit(MAX_SUSPECTS)
            .map(rank -> suspect(rank).describe())
            .collect(joining(" "));
    return Finding.error(
        id, prefix + RankNames.name(ranks) + " " + whatHappened + ". " + descriptions);
  }

  private SuspectRank suspect(int rank) {
    return new SuspectRank(rank, records, processes);
  }

  /**
   * Reports errors that blame different ranks than the first error does, as happens on the other
   * side of a network partition.
   */
  private List<Finding> otherErrors(RecordedFailure first) {
    Set<Set<Integer>> reported = new HashSet<>(List.of(Set.of(), blamedRanks(first)));
    return records.failures().stream()
        .filter(failure -> reported.add(blamedRanks(failure)))
        .limit(MAX_OTHER_ERRORS)
        .map(failure -> Finding.warning("other-error", prefix + describe(failure)))
        .toList();
  }

  private static Set<Integer> blamedRanks(RecordedFailure failure) {
    return failure.isLocal() ? Set.of(failure.rank()) : failure.blamed().keySet();
  }

  private static String describe(RecordedFailure failure) {
    return "rank " + failure.rank() + " got " + failure;
  }

  private List<Finding> missingData() {
    List<Finding> missingData = new ArrayList<>();
    BitSet missing = records.ranksWithoutRecord();
    if (!missing.isEmpty()) {
      String text =
          "there is no record of %s. A rank writes one when it learns of the failure, on its own machine."
              .formatted(RankNames.name(missing));
      missingData.add(Finding.warning("record-missing", prefix + text));
    }
    List<Integer> truncated =
        records.records().stream().filter(r -> !r.isComplete()).map(FlightRecord::rank).toList();
    if (!truncated.isEmpty()) {
      String text =
          "lines are missing or damaged in the record of " + RankNames.name(truncated) + ".";
      missingData.add(Finding.warning("record-cut-short", prefix + text));
    }
    return missingData;
  }
}
