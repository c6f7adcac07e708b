package io.jccl.cli.status;

import static java.util.stream.Collectors.joining;

import io.jccl.cli.text.Printable;
import io.jccl.diagnosis.StatusResponse;
import io.jccl.diagnosis.StatusResponse.RankEntry;
import java.util.List;

/**
 * The responses of the queried processes, with unprintable characters replaced. The components are
 * JSON keys.
 */
public record StatusReport(List<StatusResponse> communicators, List<Unanswered> unanswered) {
  /** A process that gave no usable response. */
  public record Unanswered(long pid, String reason) {}

  public StatusReport {
    communicators = communicators.stream().map(StatusReport::printable).toList();
  }

  private static StatusResponse printable(StatusResponse response) {
    return new StatusResponse(
        Printable.of(response.name()),
        response.ranks().stream().map(StatusReport::printable).toList());
  }

  private static RankEntry printable(RankEntry entry) {
    return new RankEntry(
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
            .map(response -> new StatusTable(response, communicators).toString())
            .collect(joining("\n")));
    for (Unanswered process : unanswered) {
      System.err.println("jccl status: process " + process.pid() + " " + process.reason());
    }
  }
}
