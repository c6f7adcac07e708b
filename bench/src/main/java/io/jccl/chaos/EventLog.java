package io.jccl.chaos;

import io.jccl.chaos.RankEvent.Kind;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/** The events that the ranks of a run have reported, in order of arrival. */
final class EventLog {
  record Line(long millis, int rank, RankEvent event) {}

  private final List<Line> lines = new ArrayList<>();

  void add(Line line) {
    lines.add(line);
  }

  Stream<Line> lines() {
    return lines.stream();
  }

  Stream<RankEvent> of(int rank) {
    return lines().filter(line -> line.rank == rank).map(Line::event);
  }

  boolean has(int rank, Kind kind) {
    return of(rank).anyMatch(event -> event.kind() == kind);
  }

  /** Returns the exception that ended a rank's init or program. */
  Optional<RankEvent> firstException(int rank) {
    return of(rank).filter(event -> event.kind().isException()).findFirst();
  }

  @Override
  public String toString() {
    StringBuilder text = new StringBuilder();
    for (Line line : lines) {
      text.append("  %6d ms  rank %d  %s%n".formatted(line.millis, line.rank, line.event));
    }
    return text.toString();
  }
}
