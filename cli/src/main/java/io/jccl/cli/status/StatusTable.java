package io.jccl.cli.status;

import static java.util.Objects.requireNonNullElse;
import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.mapping;
import static java.util.stream.Collectors.toCollection;
import static java.util.stream.Collectors.toList;

import io.jccl.cli.text.RankNames;
import io.jccl.diagnosis.StatusResponse;
import io.jccl.diagnosis.StatusResponse.RankEntry;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.stream.IntStream;

/**
 * Formats one communicator's status as a table with a row for each rank, followed by a line that
 * names the ranks that hold up the others.
 *
 * @param all the responses for all communicators, because a rank may be waiting in another one
 */
record StatusTable(StatusResponse response, List<StatusResponse> all) {
  private static final List<String> HEADINGS =
      List.of("RANK", "HOST", "PID", "STATE", "WAITED", "FOR", "CALL");

  @Override
  public String toString() {
    List<List<String>> rows = new ArrayList<>(List.of(HEADINGS));
    response.ranks().forEach(entry -> rows.add(row(entry)));
    return "Communicator %s of %s%n%s%s%n"
        .formatted(
            response.name(), RankNames.count(response.ranks().size()), table(rows), summary());
  }

  private static List<String> row(RankEntry entry) {
    return List.of(
        "" + entry.rank(),
        entry.host(),
        "" + entry.pid(),
        entry.state(),
        isWaiting(entry) ? "%.1f s".formatted(entry.waitedMillis() / 1000.0) : "-",
        entry.awaited().isEmpty() ? "-" : RankNames.name(entry.awaited()),
        requireNonNullElse(entry.call(), "-"));
  }

  private static String table(List<List<String>> rows) {
    String format =
        IntStream.range(0, HEADINGS.size() - 1)
            .map(column -> rows.stream().mapToInt(row -> row.get(column).length()).max().orElse(1))
            .mapToObj(width -> "%-" + width + "s  ")
            .collect(joining("", "  ", "%s%n"));
    return rows.stream().map(row -> format.formatted(row.toArray())).collect(joining());
  }

  /**
   * Names the ranks that hold up the others: those that are waited for but are not waiting
   * themselves.
   */
  private String summary() {
    List<RankEntry> ranks = response.ranks();
    List<RankEntry> waiting = ranks.stream().filter(StatusTable::isWaiting).toList();
    if (waiting.isEmpty()) {
      return "No rank is waiting.";
    }
    Set<Integer> awaited =
        waiting.stream()
            .flatMap(entry -> entry.awaited().stream())
            .collect(toCollection(TreeSet::new));
    Map<String, List<Integer>> blockers =
        ranks.stream()
            .filter(entry -> !isWaiting(entry) && awaited.contains(entry.rank()))
            .collect(
                groupingBy(
                    this::describeBlocker, LinkedHashMap::new, mapping(RankEntry::rank, toList())));
    if (blockers.isEmpty()) {
      return awaited.isEmpty()
          ? "It is not known which ranks the waiting ranks are waiting for."
          : "Waiting for each other: " + RankNames.name(awaited) + ".";
    }
    return blockers.entrySet().stream()
        .map(state -> RankNames.name(state.getValue()) + " (" + state.getKey() + ")")
        .collect(joining(" and ", "Held up by ", "."));
  }

  /**
   * Returns a blocking rank's state, or names the other communicator in which it is waiting. Ranks
   * are matched across communicators by pid and host, so ranks that are threads of one process
   * cannot be matched.
   */
  private String describeBlocker(RankEntry blocker) {
    for (StatusResponse other : all) {
      List<RankEntry> sameProcess =
          other.ranks().stream()
              .filter(entry -> entry.pid() == blocker.pid() && entry.host().equals(blocker.host()))
              .toList();
      if (blocker.state().equals("working")
          && sameProcess.size() == 1
          && isWaiting(sameProcess.getFirst())) {
        return "waiting in " + other.name();
      }
    }
    return blocker.state();
  }

  private static boolean isWaiting(RankEntry entry) {
    return entry.state().equals("waiting");
  }
}
