package io.jccl.schedule;

import static io.jccl.schedule.ScheduleProof.require;

import io.jccl.schedule.BlockRange.BufferArea;
import io.jccl.schedule.Move.MoveKind;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * One rank's memory in a {@link ScheduleProof}. It holds a term for each block that the call has.
 */
final class SymbolicMemory {
  private record BlockAccess(int move, int offset, boolean writes) {}

  private final ProofCase call;
  private final int rank;
  private final int blocks;
  private final boolean inPlace;
  private final int[] cells;

  SymbolicMemory(ProofCase call, int rank, int blocks, boolean inPlace, SymbolicTerms terms) {
    this.call = call;
    this.rank = rank;
    this.blocks = blocks;
    this.inPlace = inPlace;
    cells = new int[3 * blocks];
    Arrays.fill(cells, SymbolicTerms.UNDEFINED);
    for (int block = 0; block < blocks; block++) {
      if (call.exists(rank, BufferArea.INPUT, block)) {
        cells[block] = terms.input(rank, block);
      }
    }
  }

  int read(BlockRange range, int offset) {
    int term = cells[cell(range, offset)];
    require(term != SymbolicTerms.UNDEFINED, "reads what was never written");
    return term;
  }

  void write(BlockRange range, int offset, int term) {
    require(range.area() != BufferArea.INPUT, "writes its input");
    cells[cell(range, offset)] = term;
  }

  /**
   * Checks that if two moves of a step use a block and one writes it, the later move follows the
   * earlier.
   */
  void requireNoRace(List<Move> step) {
    Map<Integer, List<BlockAccess>> accesses = new HashMap<>();
    for (int index = 0; index < step.size(); index++) {
      Move move = step.get(index);
      for (int offset = 0; offset < move.range().count(); offset++) {
        int from = move.kind() == MoveKind.RECEIVE ? -1 : cell(move.from(), offset);
        int into = move.kind() == MoveKind.SEND ? -1 : cell(move.into(), offset);
        if (from == into && move.kind() == MoveKind.COPY) {
          continue;
        }
        if (from >= 0) {
          recordAccess(
              step, accesses.computeIfAbsent(from, _ -> new ArrayList<>()), index, offset, false);
        }
        if (into >= 0) {
          recordAccess(
              step, accesses.computeIfAbsent(into, _ -> new ArrayList<>()), index, offset, true);
        }
      }
    }
  }

  private static void recordAccess(
      List<Move> step, List<BlockAccess> earlier, int move, int offset, boolean writes) {
    for (BlockAccess other : earlier) {
      if (writes || other.writes) {
        int ancestor = move;
        while (ancestor > other.move) {
          ancestor = step.get(ancestor).follows();
        }
        require(ancestor == other.move && offset == other.offset, "races within a step");
      }
    }
    // A move that follows this write also follows all the earlier uses, so they can be dropped.
    if (writes) {
      earlier.clear();
    }
    earlier.add(new BlockAccess(move, offset, writes));
  }

  private int cell(BlockRange range, int offset) {
    require(
        range.first() >= 0 && range.first() < blocks && range.count() <= blocks,
        "names blocks out of range");
    int block = (range.first() + offset) % blocks;
    require(call.exists(rank, range.area(), block), "uses a block that the call lacks");
    return switch (range.area()) {
      case INPUT -> block;
      case OUTPUT -> inPlace ? block : blocks + block;
      case SCRATCH -> 2 * blocks + block;
    };
  }
}
