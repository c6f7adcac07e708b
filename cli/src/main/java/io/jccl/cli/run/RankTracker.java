package io.jccl.cli.run;

import io.jccl.launch.LauncherSignal;
import io.jccl.launch.ReplacementQueue;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Optional;
import java.util.SequencedMap;
import java.util.Set;
import java.util.stream.IntStream;

/**
 * Tracks the active ranks, and the failures that the job has not recovered from. The job runs as
 * long as it has active ranks. A replacement becomes active only when the survivors admit it.
 */
final class RankTracker {
  private final ReplacementQueue queue;
  private final Set<Integer> activeRanks = new HashSet<>();

  /** For each replaced rank, the signal that its replacement sends once it has been admitted. */
  private final Map<Integer, LauncherSignal> admissionSignals = new HashMap<>();

  /** The exit status of each failed rank, oldest failure first. */
  private final SequencedMap<Integer, Integer> failures = new LinkedHashMap<>();

  /**
   * The signal that the survivors send when they continue after a failure. The launcher listens for
   * it from the first replacement after the latest failure of an active rank.
   */
  private LauncherSignal recoverySignal;

  private int replacements;

  RankTracker(int size, ReplacementQueue queue) {
    this.queue = queue;
    IntStream.range(0, size).forEach(activeRanks::add);
    recoverySignal = queue.continuedSignal();
  }

  /** Returns the active ranks, including the replacements that have been admitted. */
  Set<Integer> activeRanks() {
    admissionSignals.forEach(
        (rank, admitted) -> {
          if (admitted.isSignalled()) {
            activeRanks.add(rank);
          }
        });
    return Set.copyOf(activeRanks);
  }

  /** Records that a rank's process has exited. */
  void onExit(int rank, int status) {
    if (recoverySignal.isSignalled()) {
      clearFailures();
    }
    boolean wasActive = activeRanks().contains(rank);
    activeRanks.remove(rank);
    Optional.ofNullable(admissionSignals.remove(rank)).ifPresent(LauncherSignal::close);
    if (status != 0 && wasActive) {
      failures.putIfAbsent(rank, status);
      recoverySignal.close(); // Earlier signals say nothing about this failure.
      recoverySignal = queue.continuedSignal();
    }
  }

  /** Records that the survivors have recovered from all failures so far. */
  void clearFailures() {
    failures.clear();
  }

  /** Returns the number of replacements that have been started. */
  int replacements() {
    return replacements;
  }

  /** Records a replacement that is about to start, and returns its number. */
  int registerReplacement(int rank) {
    recoverySignal.listen();
    admissionSignals.put(rank, queue.admittedSignal(++replacements).listen());
    return replacements;
  }

  /**
   * Returns the exit status of the first failure that the survivors have not recovered from, or
   * {@code otherwise} if there is none.
   */
  int firstFailureStatusOr(int otherwise) {
    return failures.isEmpty() ? otherwise : failures.firstEntry().getValue();
  }
}
