package io.jccl.schedule;

import io.jccl.call.CallKind;
import io.jccl.schedule.BlockRange.BufferArea;
import io.jccl.schedule.Move.MoveKind;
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
  private final List<RankState> states = new ArrayList<>();
  private final Deque<Task> ready = new ArrayDeque<>();

  /** A move of a rank's current step. */
  private static final class Task {
    final RankState state;
    final Move move;
    final List<Task> waiters = new ArrayList<>();
    int pendingDependencies;

    /** The ranks that are known to have made the call, once this move has started. */
    BitSet heardFrom;

    Task(RankState state, Move move) {
      this.state = state;
      this.move = move;
      heardFrom = state.heardFrom;
    }

    void waitFor(@Nullable Task other) {
      if (other != null) {
        other.waiters.add(this);
        pendingDependencies++;
      }
    }

    /** Returns a key for the move's link and direction. */
    int linkKey() {
      return linkKey(move.peer(), move.kind() == MoveKind.SEND);
    }

    static int linkKey(int peer, boolean out) {
      return out ? peer : ~peer;
    }
  }

  private static final class RankState {
    final int rank;
    final SymbolicMemory memory;
    final Deque<List<Move>> steps;
    final List<Task> tasks = new ArrayList<>();
    final Map<Integer, Task> waitingOnLink = new HashMap<>();
    BitSet heardFrom = new BitSet();
    int unfinished;

    RankState(int rank, SymbolicMemory memory, Schedule schedule) {
      this.rank = rank;
      this.memory = memory;
      steps = new ArrayDeque<>(schedule.steps());
      heardFrom.set(rank);
    }
  }

  private ScheduleProof(ProofCase call, List<Schedule> schedules, boolean inPlace) {
    this.call = call;
    blocks = call.hasParts() ? call.size() : schedules.getFirst().blocks();
    terms = new SymbolicTerms(call.size(), blocks);
    for (Schedule schedule : schedules) {
      require(schedule.blocks() == blocks, "cuts the data wrongly");
      int rank = states.size();
      states.add(
          new RankState(rank, new SymbolicMemory(call, rank, blocks, inPlace, terms), schedule));
    }
  }

  static void check(ProofCase call, List<Schedule> schedules, boolean inPlace) {
    ScheduleProof proof = new ScheduleProof(call, schedules, inPlace);
    proof.states.forEach(proof::startStep);
    while (!proof.ready.isEmpty()) {
      proof.run(proof.ready.remove());
    }
    proof.states.forEach(state -> require(state.unfinished == 0, "deadlocks"));
    proof.states.forEach(proof::requireResult);
  }

  static void require(boolean condition, String message) {
    if (!condition) {
      throw new AssertionError(message);
    }
  }

  private void startStep(RankState state) {
    state.tasks.forEach(task -> state.heardFrom = union(state.heardFrom, task.heardFrom));
    state.tasks.clear();
    List<Move> step = state.steps.poll();
    if (step == null) {
      return;
    }
    require(!step.isEmpty(), "has an empty step");
    Map<Integer, Task> lastOnLink = new HashMap<>();
    for (Move move : step) {
      Task task = new Task(state, move);
      if (move.follows() != Move.NO_DEPENDENCY) {
        require(move.follows() < state.tasks.size(), "follows a later move");
        requireSameLength(move.range(), step.get(move.follows()).range());
        task.waitFor(state.tasks.get(move.follows()));
      }
      if (move.kind() != MoveKind.COPY) {
        task.waitFor(lastOnLink.put(task.linkKey(), task));
      }
      state.tasks.add(task);
    }
    state.memory.requireNoRace(step);
    state.unfinished = step.size();
    state.tasks.stream().filter(task -> task.pendingDependencies == 0).forEach(ready::add);
  }

  private void run(Task task) {
    Move move = task.move;
    if (move.follows() != Move.NO_DEPENDENCY) {
      task.heardFrom = task.state.tasks.get(move.follows()).heardFrom;
    }
    if (move.kind() == MoveKind.COPY) {
      transfer(task, task);
      finish(task);
      return;
    }
    require(move.peer() != task.state.rank, "sends to itself");
    boolean sends = move.kind() == MoveKind.SEND;
    Task other =
        states.get(move.peer()).waitingOnLink.remove(Task.linkKey(task.state.rank, !sends));
    if (other == null) {
      task.state.waitingOnLink.put(task.linkKey(), task);
    } else {
      transfer(sends ? task : other, sends ? other : task);
      finish(task);
      finish(other);
    }
  }

  private void transfer(Task sender, Task receiver) {
    Move move = receiver.move;
    requireSameLength(sender.move.from(), move.into());
    if (move.kind() == MoveKind.REDUCE) {
      requireSameLength(move.from(), move.into());
    }
    SymbolicMemory memory = receiver.state.memory;
    for (int offset = 0; offset < move.into().count(); offset++) {
      int term = sender.state.memory.read(sender.move.from(), offset);
      if (move.kind() == MoveKind.REDUCE) {
        term = terms.add(term, memory.read(move.from(), offset));
      }
      memory.write(move.into(), offset, term);
    }
    receiver.heardFrom = union(receiver.heardFrom, sender.heardFrom);
  }

  private void finish(Task task) {
    for (Task waiter : task.waiters) {
      if (--waiter.pendingDependencies == 0) {
        ready.add(waiter);
      }
    }
    if (--task.state.unfinished == 0) {
      startStep(task.state);
    }
  }

  private void requireSameLength(BlockRange a, BlockRange b) {
    require(
        a.count() == b.count() && (a.first() == b.first() || call.hasEqualBlocks()),
        "pairs ranges of different lengths");
  }

  private void requireResult(RankState state) {
    for (int block = 0; block < blocks; block++) {
      if (call.exists(state.rank, BufferArea.OUTPUT, block)) {
        int term = output(state, block);
        boolean right =
            switch (call.kind()) {
              case BROADCAST, SCATTER -> term == terms.input(call.root(), block);
              case ALL_GATHER, GATHER -> term == terms.input(block, block);
              case ALL_TO_ALL -> term == terms.input(block, state.rank);
              default -> terms.isSumOfAll(term, block);
            };
        require(right, "has a wrong result");
        if (call.kind() == CallKind.ALL_REDUCE) {
          require(term == output(states.getFirst(), block), "gives ranks different bits");
        }
      }
    }
    require(state.heardFrom.cardinality() == call.size(), "ends without having heard of all ranks");
  }

  private static int output(RankState state, int block) {
    return state.memory.read(BufferArea.OUTPUT.block(block), 0);
  }

  private static BitSet union(BitSet a, BitSet b) {
    BitSet both = (BitSet) a.clone();
    both.or(b);
    return both;
  }
}
