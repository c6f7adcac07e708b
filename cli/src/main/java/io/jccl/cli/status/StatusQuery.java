package io.jccl.cli.status;

import io.jccl.JcclException;
import io.jccl.cli.status.StatusReport.Unanswered;
import io.jccl.diagnosis.StatusProtocol;
import io.jccl.diagnosis.StatusResponse;
import io.jccl.os.UnixSocket;
import java.io.EOFException;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.BinaryOperator;

/**
 * Queries this user's processes for their status. All requests are sent before any response is
 * awaited, because a process may be stopped and never respond.
 */
public final class StatusQuery {
  /** A status poll takes up to a second, and may first have to wait for another poll to finish. */
  private static final long PATIENCE_NANOS = 3_000_000_000L;

  private static final int POLL_MILLIS = 100;

  /**
   * Identifies a communicator. Its name is not enough, because two jobs with the same secret and
   * job name give their communicators the same names.
   */
  private record Identity(String name, long firstPid) {}

  private final Map<UnixSocket, StatusProtocol> pending = new LinkedHashMap<>();
  private final Map<Identity, StatusResponse> responses = new LinkedHashMap<>();
  private final List<Unanswered> unanswered = new ArrayList<>();

  private StatusQuery() {}

  /**
   * Queries the given processes and their descendants, or all processes if {@code pids} is empty.
   */
  public static StatusReport ask(List<Long> pids) {
    Set<Long> family = withDescendants(pids);
    StatusQuery query = new StatusQuery();
    StatusProtocol.findAll().stream()
        .filter(line -> pids.isEmpty() || family.contains(line.pid()))
        .forEach(query::ask);
    query.listen();
    return query.report();
  }

  private static Set<Long> withDescendants(List<Long> pids) {
    Set<Long> family = new HashSet<>(pids);
    pids.stream()
        .flatMap(pid -> ProcessHandle.of(pid).stream())
        .flatMap(ProcessHandle::descendants)
        .forEach(descendant -> family.add(descendant.pid()));
    return family;
  }

  private void ask(StatusProtocol line) {
    UnixSocket socket = line.connect();
    if (socket == null) {
      unanswered.add(
          new Unanswered(line.pid(), "cannot be reached; it may be stopped or have exited"));
    } else {
      pending.put(socket, line);
    }
  }

  private void listen() {
    long start = System.nanoTime();
    while (!pending.isEmpty() && System.nanoTime() - start < PATIENCE_NANOS) {
      UnixSocket.awaitReadable(List.copyOf(pending.keySet()), POLL_MILLIS).forEach(this::hear);
    }
    pending.forEach(
        (socket, line) -> {
          socket.close();
          unanswered.add(new Unanswered(line.pid(), "does not answer; it may be stopped"));
        });
  }

  private void hear(UnixSocket socket) {
    long pid = pending.remove(socket).pid();
    try (socket) {
      StatusProtocol.readAnswer(socket).forEach(this::keep);
    } catch (EOFException e) {
      unanswered.add(new Unanswered(pid, "closed the connection before its answer was complete"));
    } catch (IOException | JcclException e) {
      unanswered.add(new Unanswered(pid, String.valueOf(e.getMessage())));
    }
  }

  /**
   * Adds a response. Of several responses for one communicator, the one that reached the most ranks
   * is kept.
   */
  private void keep(StatusResponse response) {
    responses.merge(
        new Identity(
            response.name(), response.ranks().isEmpty() ? 0 : response.ranks().getFirst().pid()),
        response,
        BinaryOperator.minBy(Comparator.comparingLong(StatusQuery::silentRanks)));
  }

  private static long silentRanks(StatusResponse response) {
    return response.ranks().stream().filter(entry -> entry.state().equals("silent")).count();
  }

  private StatusReport report() {
    return new StatusReport(List.copyOf(responses.values()), unanswered);
  }
}
