package io.jccl.host.internode;

import io.jccl.schedule.Move;
import io.jccl.schedule.Move.MoveKind;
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
  private static final class MoveQueue {
    final ActiveMove first;
    final @Nullable Link sendLink; // null unless the queue's moves are sends
    ActiveMove last;
    @Nullable ActiveMove current;
    boolean flushed;

    MoveQueue(ActiveMove first, @Nullable Link sendLink) {
      this.first = first;
      this.sendLink = sendLink;
      last = first;
    }
  }

  private final ActiveMove[] activeMoves;
  private final MoveQueue[] queues;
  private boolean done;

  /** Binds the moves to links. {@code rankOf} maps the schedule's ranks to the communicator's. */
  BoundStep(
      List<Move> moves,
      ChannelResources resources,
      CallSegment segment,
      int channel,
      IntUnaryOperator rankOf) {
    activeMoves = new ActiveMove[moves.size()];
    List<MoveQueue> all = new ArrayList<>();
    Map<Integer, MoveQueue> byLink = new HashMap<>();
    for (int i = 0; i < activeMoves.length; i++) {
      Move move = moves.get(i);
      boolean sends = move.kind() == MoveKind.SEND;
      int peer = move.kind() == MoveKind.COPY ? resources.rank() : rankOf.applyAsInt(move.peer());
      Link link = move.kind() == MoveKind.COPY ? null : resources.link(peer, channel);
      ActiveMove dependency =
          move.follows() == Move.NO_DEPENDENCY ? null : activeMoves[move.follows()];
      activeMoves[i] = new ActiveMove(resources, segment, move, peer, link, dependency);
      MoveQueue queue = link == null ? null : byLink.get(sends ? peer : ~peer);
      if (queue == null) {
        all.add(new MoveQueue(activeMoves[i], sends ? link : null));
        byLink.put(sends ? peer : ~peer, all.getLast());
      } else {
        queue.last.next = activeMoves[i];
        queue.last = activeMoves[i];
      }
    }
    queues = all.toArray(MoveQueue[]::new);
  }

  void reset() {
    for (ActiveMove activeMove : activeMoves) {
      activeMove.reset();
    }
    for (MoveQueue queue : queues) {
      queue.current = queue.first;
    }
  }

  /** Returns whether any move made progress. */
  boolean poll() {
    boolean moved = false;
    done = true;
    for (MoveQueue queue : queues) {
      for (ActiveMove activeMove = queue.current;
          activeMove != null;
          activeMove = activeMove.next, queue.current = activeMove) {
        moved |= activeMove.poll();
        if (!activeMove.hasEnded()) {
          break;
        }
      }
      queue.flushed = queue.sendLink == null || queue.sendLink.flush();
      done &= queue.flushed && queue.current == null;
    }
    return moved;
  }

  /** Whether the last poll finished the step. */
  boolean isDone() {
    return done;
  }

  boolean awaits(int rank) {
    for (MoveQueue queue : queues) {
      boolean blocked = !queue.flushed || (queue.current != null && queue.current.isWaiting());
      if (blocked && queue.first.peer == rank) {
        return true;
      }
    }
    return false;
  }
}
