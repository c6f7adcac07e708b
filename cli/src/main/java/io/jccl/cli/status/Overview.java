package io.jccl.cli.status;

import static java.util.stream.Collectors.joining;

import io.jccl.cli.text.Printable;
import io.jccl.diagnosis.Roster;
import io.jccl.diagnosis.Roster.Entry;
import java.util.List;

/** What the processes that were asked have said, made printable. The components are JSON keys. */
public record Overview(List<Roster> communicators, List<Unanswered> unanswered) {
  /** A process that was asked in vain. */
  public record Unanswered(long pid, String reason) {}

  public Overview {
    communicators = communicators.stream().map(Overview::printable).toList();
  }

  private static Roster printable(Roster roster) {
    return new Roster(
        Printable.of(roster.name()), roster.ranks().stream().map(Overview::printable).toList());
  }

  private static Entry printable(Entry entry) {
    return new Entry(
        entry.rank(),
        Printable.of(entry.host()),
        entry.pid(),
        Printable.of(entry.state()),
        entry.call() == null ? null : Printable.of(entry.call()),
        entry.waitedMillis(),
        entry.awaited());
  }

  public void print() {
    System.out.print(
        communicators.stream()
            .map(roster -> new Chart(roster, communicators).toString())
            .collect(joining("\n")));
    for (Unanswered process : unanswered) {
      System.err.println("jccl status: process " + process.pid() + " " + process.reason());
    }
  }
}
