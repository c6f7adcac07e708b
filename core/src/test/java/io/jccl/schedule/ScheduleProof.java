package io.jccl.schedule;

import io.jccl.call.CallKind;
import io.jccl.schedule.BlockRange.Area;
import io.jccl.schedule.Move.Verb;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Runs the schedules of all ranks on symbols, and throws if they break their contract.
 *
 * <p>Links here buffer nothing and relay nothing early: a message passes in one piece, once both
 * ends have reached it. If all moves end in some order here, then in any real run the first
 * unfinished move of that order can progress, so there is no deadlock. Since no step has a race,
 * the order does not change the result.
 */
final class ScheduleProof {
  private final ProofCase call;
  private final int blocks;
  private final SymbolicTerms terms;
  private final List<Player> players = new ArrayList<>();
  private final Deque<Task> ready = new ArrayDeque<>();

  /** A move of a rank's current step. */
  private static final class Task {
    final Player player;
    final Move move;
    final List<Task> waiters = new ArrayList<>();
    int obstacles;

    /** The ranks that are known to have made the call, once this move has started. */
    BitSet heard;

    Task(Player player, Move move) {
      this.player = player;
      this.move = move;
      heard = player.heard;
    }

    void waitFor(@Nullable Task other) {
      if (other != null) {
        other.waiters.add(this);
        obstacles++;
      }
    }

    /** Returns a key for the move's link and direction. */
    int lane() {
      return lane(move.peer(), move.verb() == Verb.SEND);
    }

    static int lane(int peer, boolean out) {
      return out ? peer : ~peer;
    }
  }

  private static final class Player {
    final int rank;
    final SymbolicMemory memory;
    final Deque<List<Move>> steps;
    final List<Task> tasks = new ArrayList<>();
    final Map<Integer, Task> atLink = new HashMap<>();
    BitSet heard = new BitSet();
    int unfinished;

    Player(int rank, SymbolicMemory memory, Schedule schedule) {
      this.rank = rank;
      this.memory = memory;
      steps = new ArrayDeque<>(schedule.steps());
      heard.set(rank);
    }
  }

  private ScheduleProof(ProofCase call, List<Schedule> schedules, boolean inPlace) {
    this.call = call;
    blocks = call.hasParts() ? call.size() : schedules.getFirst().blocks();
    terms = new SymbolicTerms(call.size(), blocks);
    for (Schedule schedule : schedules) {
      require(schedule.blocks() == blocks, "cuts the data wrongly");
      int rank = players.size();
      players.add(
          new Player(rank, new SymbolicMemory(call, rank, blocks, inPlace, terms), schedule));
    }
  }

  static void check(ProofCase call, List<Schedule> schedules, boolean inPlace) {
    ScheduleProof proof = new ScheduleProof(call, schedules, inPlace);
    proof.players.forEach(proof::startStep);
    while (!proof.ready.isEmpty()) {
      proof.run(proof.ready.remove());
    }
    proof.players.forEach(player -> require(player.unfinished == 0, "deadlocks"));
    proof.players.forEach(proof::requireResult);
  }

  static void require(boolean holds, String otherwise) {
    if (!holds) {
      throw new AssertionError(otherwise);
    }
  }

  private void startStep(Player player) {
    player.tasks.forEach(task -> player.heard = union(player.heard, task.heard));
    player.tasks.clear();
    List<Move> step = player.steps.poll();
    if (step == null) {
      return;
    }
    require(!step.isEmpty(), "has an empty step");
    Map<Integer, Task> lastOnLane = new HashMap<>();
    for (Move move : step) {
      Task task = new Task(player, move);
      if (move.follows() != Move.FREE) {
        require(move.follows() < player.tasks.size(), "follows a later move");
        requireSameLength(move.range(), step.get(move.follows()).range());
        task.waitFor(player.tasks.get(move.follows()));
      }
      if (move.verb() != Verb.COPY) {
        task.waitFor(lastOnLane.put(task.lane(), task));
      }
      player.tasks.add(task);
    }
    player.memory.requireNoRace(step);
    player.unfinished = step.size();
    player.tasks.stream().filter(task -> task.obstacles == 0).forEach(ready::add);
  }

  private void run(Task task) {
    Move move = task.move;
    if (move.follows() != Move.FREE) {
      task.heard = task.player.tasks.get(move.follows()).heard;
    }
    if (move.verb() == Verb.COPY) {
      carry(task, task);
      finish(task);
      return;
    }
    require(move.peer() != task.player.rank, "sends to itself");
    boolean sends = move.verb() == Verb.SEND;
    Task other = players.get(move.peer()).atLink.remove(Task.lane(task.player.rank, !sends));
    if (other == null) {
      task.player.atLink.put(task.lane(), task);
    } else {
      carry(sends ? task : other, sends ? other : task);
      finish(task);
      finish(other);
    }
  }

  private void carry(Task sender, Task receiver) {
    Move move = receiver.move;
    requireSameLength(sender.move.from(), move.into());
    if (move.verb() == Verb.REDUCE) {
      requireSameLength(move.from(), move.into());
    }
    SymbolicMemory memory = receiver.player.memory;
    for (int offset = 0; offset < move.into().count(); offset++) {
      int term = sender.player.memory.read(sender.move.from(), offset);
      if (move.verb() == Verb.REDUCE) {
        term = terms.add(term, memory.read(move.from(), offset));
      }
      memory.write(move.into(), offset, term);
    }
    receiver.heard = union(receiver.heard, sender.heard);
  }

  private void finish(Task task) {
    for (Task waiter : task.waiters) {
      if (--waiter.obstacles == 0) {
        ready.add(waiter);
      }
    }
    if (--task.player.unfinished == 0) {
      startStep(task.player);
    }
  }

  private void requireSameLength(BlockRange a, BlockRange b) {
    require(
        a.count() == b.count() && (a.first() == b.first() || call.hasEqualBlocks()),
        "pairs ranges of different lengths");
  }

  private void requireResult(Player player) {
    for (int block = 0; block < blocks; block++) {
      if (call.exists(player.rank, Area.OUTPUT, block)) {
        int term = output(player, block);
        boolean right =
            switch (call.kind()) {
              case BROADCAST, SCATTER -> term == terms.input(call.root(), block);
              case ALL_GATHER, GATHER -> term == terms.input(block, block);
              case ALL_TO_ALL -> term == terms.input(block, player.rank);
              default -> terms.isSumOfAll(term, block);
            };
        require(right, "has a wrong result");
        if (call.kind() == CallKind.ALL_REDUCE) {
          require(term == output(players.getFirst(), block), "gives ranks different bits");
        }
      }
    }
    require(player.heard.cardinality() == call.size(), "ends without having heard of all ranks");
  }

  private static int output(Player player, int block) {
    return player.memory.read(Area.OUTPUT.block(block), 0);
  }

  private static BitSet union(BitSet a, BitSet b) {
    BitSet both = (BitSet) a.clone();
    both.or(b);
    return both;
  }
}
