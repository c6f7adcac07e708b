package io.jccl.host.internode;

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
 * Runs one step of a schedule on one channel's links. Its moves wait in queues, one per link and
 * direction.
 */
final class BoundStep {
  private static final class Queue {
    final ActiveMove first;
    final @Nullable Link outlet; // null unless the queue's moves are sends
    ActiveMove last;
    @Nullable ActiveMove current;
    boolean flushed;

    Queue(ActiveMove first, @Nullable Link outlet) {
      this.first = first;
      this.outlet = outlet;
      last = first;
    }
  }

  private final ActiveMove[] activeMoves;
  private final Queue[] queues;
  private boolean done;

  /** Binds the moves to links. {@code rankOf} maps the schedule's ranks to the communicator's. */
  BoundStep(
      List<Move> moves,
      ChannelResources shop,
      CallSegment segment,
      int channel,
      IntUnaryOperator rankOf) {
    activeMoves = new ActiveMove[moves.size()];
    List<Queue> all = new ArrayList<>();
    Map<Integer, Queue> byLink = new HashMap<>();
    for (int i = 0; i < activeMoves.length; i++) {
      Move move = moves.get(i);
      boolean sends = move.verb() == Verb.SEND;
      int peer = move.verb() == Verb.COPY ? shop.rank() : rankOf.applyAsInt(move.peer());
      Link link = move.verb() == Verb.COPY ? null : shop.link(peer, channel);
      ActiveMove leader = move.follows() == Move.FREE ? null : activeMoves[move.follows()];
      activeMoves[i] = new ActiveMove(shop, segment, move, peer, link, leader);
      Queue queue = link == null ? null : byLink.get(sends ? peer : ~peer);
      if (queue == null) {
        all.add(new Queue(activeMoves[i], sends ? link : null));
        byLink.put(sends ? peer : ~peer, all.getLast());
      } else {
        queue.last.next = activeMoves[i];
        queue.last = activeMoves[i];
      }
    }
    queues = all.toArray(Queue[]::new);
  }

  void rewind() {
    for (ActiveMove activeMove : activeMoves) {
      activeMove.rewind();
    }
    for (Queue queue : queues) {
      queue.current = queue.first;
    }
  }

  /** Returns whether any move made progress. */
  boolean poll() {
    boolean moved = false;
    done = true;
    for (Queue queue : queues) {
      for (ActiveMove activeMove = queue.current;
          activeMove != null;
          activeMove = activeMove.next, queue.current = activeMove) {
        moved |= activeMove.poll();
        if (!activeMove.hasEnded()) {
          break;
        }
      }
      queue.flushed = queue.outlet == null || queue.outlet.flush();
      done &= queue.flushed && queue.current == null;
    }
    return moved;
  }

  /** Whether the last poll finished the step. */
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
