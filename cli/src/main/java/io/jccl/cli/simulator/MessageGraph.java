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

  final List<SimulatedMove> events = new ArrayList<>();
  final List<Port> out = new ArrayList<>();
  final List<Port> in = new ArrayList<>();

  private final CallKind kind;
  private final int size;
  private final int ranksOnAMachine;
  private final boolean alike;

  MessageGraph(
      CallKind kind,
      int size,
      int ranksOnAMachine,
      boolean alike,
      IntFunction<Schedule> schedules) {
    this.kind = kind;
    this.size = size;
    this.ranksOnAMachine = ranksOnAMachine;
    this.alike = alike;
    List<Deque<SimulatedMove>> ranks = new ArrayList<>();
    for (int rank = 0; rank < (alike ? 1 : size); rank++) {
      out.add(new Port());
      in.add(new Port());
      ranks.add(new ArrayDeque<>());
      Schedule schedule = schedules.apply(rank);
      for (List<Move> step : schedule.steps()) {
        ranks.getLast().addAll(eventsOf(rank, step, schedule.blocks()));
      }
    }
    order(ranks);
  }

  private List<SimulatedMove> eventsOf(int rank, List<Move> step, int blocks) {
    record Way(boolean sends, int other) {}
    List<SimulatedMove> made = new ArrayList<>();
    Map<Way, SimulatedMove> lastOnLink = new HashMap<>();
    Map<Way, Integer> turns = new HashMap<>();
    Map<Way, SimulatedMove> streams = new HashMap<>();
    for (Move move : step) {
      SimulatedMove event = new SimulatedMove(rank, move, (double) move.range().count() / blocks);
      Way link = new Way(event.sends(), move.peer());
      event.opensStep = made.isEmpty();
      event.follows = move.follows() == Move.FREE ? null : made.get(move.follows());
      event.queuesBehind = lastOnLink.put(link, event);
      if (event.sends() || event.receives()) {
        Way cause = new Way(event.sends(), move.follows());
        event.turn = event.queuesBehind == null ? turns.merge(cause, 1, Integer::sum) : 1;
        event.crossing = crossing(rank, move.peer());
        port(event).load += event.crossing * event.length;
        if (event.length > 0) {
          streams.put(link, event);
        }
      }
      made.add(event);
    }
    Map<Port, Integer> atOnce = new HashMap<>();
    streams.values().forEach(event -> atOnce.merge(port(event), event.crossing, Integer::sum));
    atOnce.forEach((port, count) -> port.streams = Math.max(port.streams, count));
    return made;
  }

  private Port port(SimulatedMove event) {
    return (event.sends() ? out : in).get(event.rank);
  }

  private int crossing(int rank, int peer) {
    if (kind == CallKind.ALL_TO_ALL) {
      return ClusterShape.leavingMachine(Math.floorMod(peer - rank, size), size, ranksOnAMachine);
    }
    return rank / ranksOnAMachine == peer / ranksOnAMachine ? 0 : 1;
  }

  /** Sorts the moves, by running each rank until it needs a message that has not been sent yet. */
  private void order(List<Deque<SimulatedMove>> ranks) {
    Map<Long, Deque<SimulatedMove>> underWay = new HashMap<>();
    Deque<Deque<SimulatedMove>> awake = new ArrayDeque<>(ranks);
    while (!awake.isEmpty()) {
      Deque<SimulatedMove> rank = awake.remove();
      while (!rank.isEmpty()) {
        SimulatedMove event = rank.element();
        if (event.sends()) {
          long link = link(event.rank, event.move.peer());
          underWay.computeIfAbsent(link, _ -> new ArrayDeque<>(1)).add(event);
          awake.add(ranks.get(alike ? 0 : event.move.peer()));
        } else if (event.receives()) {
          Deque<SimulatedMove> sent = underWay.get(link(event.move.peer(), event.rank));
          if (sent == null || sent.isEmpty()) {
            break;
          }
          SimulatedMove send = sent.remove();
          send.partner = event;
          event.partner = send;
        }
        events.add(rank.remove());
      }
    }
    if (!ranks.stream().allMatch(Deque::isEmpty)) {
      throw new IllegalStateException("the moves of " + kind + " cannot run in their order");
    }
  }

  private long link(int from, int to) {
    return alike ? 0 : (long) from * size + to;
  }
}
