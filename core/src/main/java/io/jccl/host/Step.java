package io.jccl.host;

import io.jccl.schedule.Move;
import io.jccl.schedule.Move.Verb;
import io.jccl.transport.Link;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.IntUnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * A step of a schedule, bound to one channel's links. Its flows stand in queues, one a link and
 * way.
 */
final class Step {
  private static final class Queue {
    final Flow first;
    final @Nullable Link outlet; // null unless its flows send
    Flow last;
    @Nullable Flow current;
    boolean flushed;

    Queue(Flow first, @Nullable Link outlet) {
      this.first = first;
      this.outlet = outlet;
      last = first;
    }
  }

  private final Flow[] flows;
  private final Queue[] queues;
  private boolean done;

  /** {@code rankOf} turns the schedule's numbers into the communicator's. */
  Step(List<Move> moves, Workshop shop, Segment segment, int channel, IntUnaryOperator rankOf) {
    flows = new Flow[moves.size()];
    List<Queue> all = new ArrayList<>();
    Map<Integer, Queue> byLink = new HashMap<>();
    for (int i = 0; i < flows.length; i++) {
      Move move = moves.get(i);
      boolean sends = move.verb() == Verb.SEND;
      int peer = move.verb() == Verb.COPY ? shop.rank() : rankOf.applyAsInt(move.peer());
      Link link = move.verb() == Verb.COPY ? null : shop.link(peer, channel);
      Flow leader = move.follows() == Move.FREE ? null : flows[move.follows()];
      flows[i] = new Flow(shop, segment, move, peer, link, leader);
      Queue queue = link == null ? null : byLink.get(sends ? peer : ~peer);
      if (queue == null) {
        all.add(new Queue(flows[i], sends ? link : null));
        byLink.put(sends ? peer : ~peer, all.getLast());
      } else {
        queue.last.next = flows[i];
        queue.last = flows[i];
      }
    }
    queues = all.toArray(Queue[]::new);
  }

  void rewind() {
    for (Flow flow : flows) {
      flow.rewind();
    }
    for (Queue queue : queues) {
      queue.current = queue.first;
    }
  }

  /** Returns whether anything moved. */
  boolean poll() {
    boolean moved = false;
    done = true;
    for (Queue queue : queues) {
      for (Flow flow = queue.current; flow != null; flow = flow.next, queue.current = flow) {
        moved |= flow.poll();
        if (!flow.hasEnded()) {
          break;
        }
      }
      queue.flushed = queue.outlet == null || queue.outlet.flush();
      done &= queue.flushed && queue.current == null;
    }
    return moved;
  }

  /** Whether the last poll finished it. */
  boolean isDone() {
    return done;
  }

  boolean awaits(int rank) {
    for (Queue queue : queues) {
      boolean held = !queue.flushed || (queue.current != null && queue.current.isWaiting());
      if (held && queue.first.peer == rank) {
        return true;
      }
    }
    return false;
  }
}
