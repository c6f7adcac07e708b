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
  private static final long TIMEOUT_NANOS = 3_000_000_000L;

  private static final int POLL_MILLIS = 100;

  /**
   * Identifies a communicator. Its name is not enough, because two jobs with the same secret and
   * job name give their communicators the same names.
   */
  private record CommunicatorKey(String name, long firstPid) {}

  private final Map<UnixSocket, StatusProtocol> pending = new LinkedHashMap<>();
  private final Map<CommunicatorKey, StatusResponse> responses = new LinkedHashMap<>();
  private final List<Unanswered> unanswered = new ArrayList<>();

  private StatusQuery() {}

  /**
   * Queries the given processes and their descendants, or all processes if {@code pids} is empty.
   */
  public static StatusReport ask(List<Long> pids) {
    Set<Long> selected = withDescendants(pids);
    StatusQuery query = new StatusQuery();
    StatusProtocol.findAll().stream()
        .filter(endpoint -> pids.isEmpty() || selected.contains(endpoint.pid()))
        .forEach(query::ask);
    query.awaitResponses();
    return query.report();
  }

  private static Set<Long> withDescendants(List<Long> pids) {
    Set<Long> selected = new HashSet<>(pids);
    pids.stream()
        .flatMap(pid -> ProcessHandle.of(pid).stream())
        .flatMap(ProcessHandle::descendants)
        .forEach(descendant -> selected.add(descendant.pid()));
    return selected;
  }

  private void ask(StatusProtocol endpoint) {
    UnixSocket socket = endpoint.connect();
    if (socket == null) {
      unanswered.add(
          new Unanswered(endpoint.pid(), "cannot be reached; it may be stopped or have exited"));
    } else {
      pending.put(socket, endpoint);
    }
  }

  private void awaitResponses() {
    long start = System.nanoTime();
    while (!pending.isEmpty() && System.nanoTime() - start < TIMEOUT_NANOS) {
      UnixSocket.awaitReadable(List.copyOf(pending.keySet()), POLL_MILLIS)
          .forEach(this::readResponse);
    }
    pending.forEach(
        (socket, endpoint) -> {
          socket.close();
          unanswered.add(new Unanswered(endpoint.pid(), "does not answer; it may be stopped"));
        });
  }

  private void readResponse(UnixSocket socket) {
    long pid = pending.remove(socket).pid();
    try (socket) {
      StatusProtocol.readAnswer(socket).forEach(this::addResponse);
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
  private void addResponse(StatusResponse response) {
    responses.merge(
        new CommunicatorKey(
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
