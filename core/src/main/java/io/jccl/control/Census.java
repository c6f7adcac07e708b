package io.jccl.control;

import io.jccl.call.CallRecord;
import io.jccl.control.Neighbours.Presence;
import io.jccl.control.Standing.State;
import io.jccl.os.HostInfo;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * One round of asking ranks where they are. A neighbour's answer is its board, and a rank on
 * another machine is sent a question. Polled.
 */
final class Census {
  /** How long ranks have to answer, from the last question. */
  static final long ANSWER_NANOS = 1_000_000_000;

  private final Peers peers;
  private final Map<Integer, Report> answers = new HashMap<>();

  /** Of each waiting neighbour, how long it had waited when it was first looked at. */
  private final Map<Integer, Long> pulses = new HashMap<>();

  /** The number of the question that each rank of another machine was sent. */
  private final Map<Integer, Long> questions = new HashMap<>();

  private long lastAsked = System.nanoTime();

  Census(Peers peers) {
    this.peers = peers;
  }

  /** A rank's answer, or null for now. The first call asks it. */
  @Nullable Report answer(int rank) {
    Report answer = answers.get(rank);
    if (answer == null) {
      Network network = peers.network();
      answer = network == null || peers.isNeighbour(rank) ? look(rank) : ask(network, rank);
      if (answer != null) {
        answers.put(rank, answer);
      }
    }
    return answer;
  }

  /** A board stays as it was when its process stops, so a wait only counts if its clock runs. */
  private @Nullable Report look(int rank) {
    Report report = peers.boardOf(rank).report();
    if (peers.pid(rank) == HostInfo.PID) {
      return report;
    }
    if (report.stall() == null) {
      return HostInfo.isStopped(peers.pid(rank)) ? null : report;
    }
    Long pulse = pulses.putIfAbsent(rank, report.waitedMillis());
    if (pulse == null) {
      lastAsked = System.nanoTime();
    }
    return pulse == null || pulse == report.waitedMillis() ? null : report;
  }

  private @Nullable Report ask(Network network, int rank) {
    Long question = questions.get(rank);
    if (question == null) {
      questions.put(rank, network.ask(rank));
      lastAsked = System.nanoTime();
      return null;
    }
    return network.answer(rank, question);
  }

  boolean isOutOfTime() {
    return System.nanoTime() - lastAsked > ANSWER_NANOS;
  }

  /** Asks all ranks. Returns whether there is nothing more to wait for. */
  boolean askAll() {
    boolean complete = true;
    for (int rank = 0; rank < peers.size(); rank++) {
      complete &= peers.presence(rank) != Presence.HERE || answer(rank) != null;
    }
    return complete || isOutOfTime();
  }

  /** What is known of a rank, even if it is no answer. */
  @Nullable Report report(int rank) {
    Report answer = answers.get(rank);
    return answer == null && peers.isNeighbour(rank) ? peers.boardOf(rank).report() : answer;
  }

  List<Standing> standings() {
    return IntStream.range(0, peers.size()).mapToObj(this::standing).toList();
  }

  Standing standing(int rank) {
    Report report = report(rank);
    Wait stall = report == null ? null : report.stall();
    CallRecord last = report == null ? lastInCommon() : report.last();
    return new Standing(
        rank,
        peers.host(rank),
        peers.pid(rank),
        state(rank),
        stall == null ? last : stall.call(),
        report == null || stall == null ? 0 : report.waitedMillis(),
        stall == null ? List.of() : stall.awaited());
  }

  State state(int rank) {
    Presence presence = peers.presence(rank);
    Report answer = answers.get(rank);
    if (presence != Presence.HERE) {
      return presence == Presence.DEAD ? State.DEAD : State.CLOSED;
    }
    if (answer == null) {
      return State.SILENT;
    }
    return answer.failed() ? State.FAILED : answer.stall() == null ? State.WORKING : State.WAITING;
  }

  /** A collective that is done here has been made by all ranks. */
  private @Nullable CallRecord lastInCommon() {
    return peers.board().diary().callRecords().reversed().stream()
        .filter(callRecord -> callRecord.done() && !callRecord.kind().isTransfer())
        .findFirst()
        .orElse(null);
  }
}
