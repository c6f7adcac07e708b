package io.jccl.cli.simulator;

import io.jccl.call.CallKind;
import io.jccl.plan.ClusterShape;
import io.jccl.schedule.Move;
import io.jccl.schedule.Schedule;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.IntFunction;

/**
 * Holds the moves of all ranks for one segment, in dependency order, and the load that they put on
 * each rank's link.
 *
 * <p>A ring or a pairwise exchange among thousands of ranks has too many moves to list. But those
 * schedules are symmetric, so one rank is enough: each message that it receives arrives just when
 * its own matching send does.
 */
final class MessageGraph {
  /** One direction of a rank's link. */
  static final class Port {
    /** The most messages that one step has on the port at once. */
    int streams;

    /** The total that the port carries, in segments. */
    double load;
  }

  final List<SimulatedMove> moves = new ArrayList<>();
  final List<Port> out = new ArrayList<>();
  final List<Port> in = new ArrayList<>();

  private final CallKind kind;
  private final int size;
  private final int ranksPerMachine;
  private final boolean symmetric;

  MessageGraph(
      CallKind kind,
      int size,
      int ranksPerMachine,
      boolean symmetric,
      IntFunction<Schedule> schedules) {
    this.kind = kind;
    this.size = size;
    this.ranksPerMachine = ranksPerMachine;
    this.symmetric = symmetric;
    List<Deque<SimulatedMove>> ranks = new ArrayList<>();
    for (int rank = 0; rank < (symmetric ? 1 : size); rank++) {
      out.add(new Port());
      in.add(new Port());
      ranks.add(new ArrayDeque<>());
      Schedule schedule = schedules.apply(rank);
      for (List<Move> step : schedule.steps()) {
        ranks.getLast().addAll(movesOf(rank, step, schedule.blocks()));
      }
    }
    sortByDependency(ranks);
  }

  private List<SimulatedMove> movesOf(int rank, List<Move> step, int blocks) {
    record DirectedKey(boolean sends, int other) {}
    List<SimulatedMove> result = new ArrayList<>();
    Map<DirectedKey, SimulatedMove> lastOnLink = new HashMap<>();
    Map<DirectedKey, Integer> serviceCounts = new HashMap<>();
    Map<DirectedKey, SimulatedMove> streams = new HashMap<>();
    for (Move move : step) {
      SimulatedMove simulated =
          new SimulatedMove(rank, move, (double) move.range().count() / blocks);
      DirectedKey link = new DirectedKey(simulated.sends(), move.peer());
      simulated.startsStep = result.isEmpty();
      simulated.follows = move.follows() == Move.NO_DEPENDENCY ? null : result.get(move.follows());
      simulated.previousOnLink = lastOnLink.put(link, simulated);
      if (simulated.sends() || simulated.receives()) {
        DirectedKey cause = new DirectedKey(simulated.sends(), move.follows());
        simulated.serviceOrder =
            simulated.previousOnLink == null ? serviceCounts.merge(cause, 1, Integer::sum) : 1;
        simulated.messagesOnLink = messagesOnLink(rank, move.peer());
        port(simulated).load += simulated.messagesOnLink * simulated.length;
        if (simulated.length > 0) {
          streams.put(link, simulated);
        }
      }
      result.add(simulated);
    }
    Map<Port, Integer> atOnce = new HashMap<>();
    streams
        .values()
        .forEach(
            simulated -> atOnce.merge(port(simulated), simulated.messagesOnLink, Integer::sum));
    atOnce.forEach((port, count) -> port.streams = Math.max(port.streams, count));
    return result;
  }

  private Port port(SimulatedMove simulated) {
    return (simulated.sends() ? out : in).get(simulated.rank);
  }

  private int messagesOnLink(int rank, int peer) {
    if (kind == CallKind.ALL_TO_ALL) {
      return ClusterShape.ranksSendingOffMachine(
          Math.floorMod(peer - rank, size), size, ranksPerMachine);
    }
    return rank / ranksPerMachine == peer / ranksPerMachine ? 0 : 1;
  }

  /** Sorts the moves, by running each rank until it needs a message that has not been sent yet. */
  private void sortByDependency(List<Deque<SimulatedMove>> ranks) {
    Map<Long, Deque<SimulatedMove>> inFlight = new HashMap<>();
    Deque<Deque<SimulatedMove>> runnable = new ArrayDeque<>(ranks);
    while (!runnable.isEmpty()) {
      Deque<SimulatedMove> rank = runnable.remove();
      while (!rank.isEmpty()) {
        SimulatedMove simulated = rank.element();
        if (simulated.sends()) {
          long link = link(simulated.rank, simulated.move.peer());
          inFlight.computeIfAbsent(link, _ -> new ArrayDeque<>(1)).add(simulated);
          runnable.add(ranks.get(symmetric ? 0 : simulated.move.peer()));
        } else if (simulated.receives()) {
          Deque<SimulatedMove> sent = inFlight.get(link(simulated.move.peer(), simulated.rank));
          if (sent == null || sent.isEmpty()) {
            break;
          }
          SimulatedMove send = sent.remove();
          send.partner = simulated;
          simulated.partner = send;
        }
        moves.add(rank.remove());
      }
    }
    if (!ranks.stream().allMatch(Deque::isEmpty)) {
      throw new IllegalStateException("the moves of " + kind + " cannot run in their order");
    }
  }

  private long link(int from, int to) {
    return symmetric ? 0 : (long) from * size + to;
  }
}
