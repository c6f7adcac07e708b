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
 * Which ranks are at work, and which failures the job has not got over. A job lasts as long as it
 * has members. A replacement is none until the survivors have admitted it.
 */
final class RankTracker {
  private final ReplacementQueue queue;
  private final Set<Integer> members = new HashSet<>();

  /** By rank, the bell that each replacement rings when it has been admitted. */
  private final Map<Integer, LauncherSignal> replaced = new HashMap<>();

  /** The exit statuses by rank, oldest first. */
  private final SequencedMap<Integer, Integer> failures = new LinkedHashMap<>();

  /** Has listened since the last member was replaced. */
  private LauncherSignal goingOn;

  private int replacements;

  RankTracker(int size, ReplacementQueue queue) {
    this.queue = queue;
    IntStream.range(0, size).forEach(members::add);
    goingOn = queue.goingOn();
  }

  /** The ranks that are at work. */
  Set<Integer> members() {
    replaced.forEach(
        (rank, admitted) -> {
          if (admitted.hasRung()) {
            members.add(rank);
          }
        });
    return Set.copyOf(members);
  }

  /** Takes note of the end of a rank's process. */
  void ended(int rank, int status) {
    if (goingOn.hasRung()) {
      forgetFailures();
    }
    boolean wasMember = members().contains(rank);
    members.remove(rank);
    Optional.ofNullable(replaced.remove(rank)).ifPresent(LauncherSignal::close);
    if (status != 0 && wasMember) {
      failures.putIfAbsent(rank, status);
      goingOn.close(); // what it has heard says nothing of this failure
      goingOn = queue.goingOn();
    }
  }

  /** Takes note that the survivors have got over all failures so far. */
  void forgetFailures() {
    failures.clear();
  }

  /** How many replacements there have been. */
  int replacements() {
    return replacements;
  }

  /** Takes note of a replacement that is about to start, and returns its number. */
  int expect(int rank) {
    goingOn.listen();
    replaced.put(rank, queue.admitted(++replacements).listen());
    return replacements;
  }

  /** The status of the first failure that the survivors have not gone on from, if there is one. */
  int statusOr(int otherwise) {
    return failures.isEmpty() ? otherwise : failures.firstEntry().getValue();
  }
}
