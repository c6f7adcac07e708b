package io.jccl.program;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.plan.Plan;
import io.jccl.program.Operand.OperandArea;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;

/** One rank's buffers, with a symbolic value for each piece. */
final class SymbolicRank {
  /** A piece of some memory. */
  record Place(OperandArea area, int part, int block, int chunk) {}

  /** A piece of an input, or a sum. Two terms may be swapped without changing the bits. */
  record Term(int rank, Place input, List<Term> terms, int scalings, int divisions) {
    static final Term UNDEFINED = new Term(-1, null, List.of(), 0, 0);

    Term scaled() {
      return new Term(rank, input, terms, scalings + 1, divisions);
    }

    void addLeavesTo(List<Term> leaves) {
      if (terms.isEmpty()) {
        leaves.add(this);
      }
      for (Term term : terms) {
        assertThat(term.divisions + scalings).as("work on a partial sum").isZero();
        term.addLeavesTo(leaves);
      }
    }

    int lowestRank() {
      return terms.isEmpty() ? rank : terms.stream().mapToInt(Term::lowestRank).min().orElseThrow();
    }
  }

  final int rank;
  final Program program;
  final ChunkLayout layout;
  final BitSet heardFrom = new BitSet();

  private final Call call;
  private final boolean isInPlace;
  private final Map<Place, Term> memory = new HashMap<>();

  SymbolicRank(int rank, GpuPlanner planner, Call call, boolean isInPlace) {
    this.rank = rank;
    this.call = call;
    this.isInPlace = isInPlace && call.kind != CallKind.ALL_TO_ALL;
    Plan plan = planner.plan(call);
    layout = plan == null ? new ChunkLayout() : planner.layoutOf(call, plan);
    program = plan == null ? planner.prepare(call, layout) : planner.programOf(rank, call, plan);
    heardFrom.set(rank);
  }

  /**
   * Runs operations that must be independent. {@code messages} has the pieces of each of the step's
   * FIFOs.
   */
  void run(List<ReduceCopy> operations, int iteration, int index, List<Term[]> messages) {
    Map<Place, ReduceCopy> users = new HashMap<>();
    Map<Place, Term> stores = new HashMap<>();
    for (ReduceCopy operation : operations) {
      int chunk =
          program.usesPackets() ? iteration : operation.timing().chunkAt(layout, iteration, index);
      if (chunk < 0) {
        continue;
      }
      assertThat(Math.max(operation.sources().size(), operation.targets().size())).isLessThan(33);
      List<Term> terms = new ArrayList<>();
      for (Operand source : operation.sources()) {
        Term term =
            source.area() == OperandArea.FIFO
                ? messages.get(source.fifo())[source.index()]
                : load(source, placeOf(source, operation, chunk, index), operation, chunk, users);
        term = term == null ? Term.UNDEFINED : term;
        terms.add(source.isUnscaled() && call.kind.reduces() ? term.scaled() : term);
      }
      Term result = terms.isEmpty() ? Term.UNDEFINED : sum(terms, operation.isFinalSum());
      for (Operand target : operation.targets()) {
        if (target.area() == OperandArea.FIFO) {
          messages.get(target.fifo())[target.index()] = result;
        } else {
          assertThat(target.area() == OperandArea.SCRATCH || usesOutput()).isTrue();
          Place place = placeOf(target, operation, chunk, index);
          assertThat(users.put(place, operation)).as("another user").isIn(null, operation);
          stores.put(place, result);
        }
      }
    }
    memory.putAll(stores);
  }

  private Term load(
      Operand source, Place place, ReduceCopy operation, int chunk, Map<Place, ReduceCopy> users) {
    ReduceCopy other = users.put(place, operation);
    assertThat(other == null || other.sources().contains(source)).as("only readers").isTrue();
    if (source.area() != OperandArea.INPUT || memory.containsKey(place)) {
      return memory.get(place);
    }
    assertThat(call.kind.usesSendBuffer(rank == call.peer)).isTrue();
    return input(rank, source.index(), operation.block(), chunk);
  }

  private static Term sum(List<Term> terms, boolean divides) {
    if (terms.size() == 1 && !divides) {
      return terms.getFirst();
    }
    boolean swaps = terms.size() == 2 && terms.get(0).lowestRank() > terms.get(1).lowestRank();
    return new Term(-1, null, List.copyOf(swaps ? terms.reversed() : terms), 0, divides ? 1 : 0);
  }

  private static Term input(int rank, int part, int block, int chunk) {
    return new Term(rank, new Place(OperandArea.INPUT, part, block, chunk), List.of(), 0, 0);
  }

  private Place placeOf(Operand operand, ReduceCopy operation, int chunk, int index) {
    if (operand.area() == OperandArea.SCRATCH) {
      return new Place(OperandArea.SCRATCH, operand.index(), 0, index);
    }
    return placeOf(operand.area(), operand.index(), operation.block(), chunk);
  }

  /** In place, the smaller buffer is this rank's part of the larger one. */
  private Place placeOf(OperandArea area, int part, int block, int chunk) {
    boolean isSmaller = area == OperandArea.INPUT ? call.kind.gathers() : call.kind.scatters();
    return isInPlace
        ? new Place(OperandArea.OUTPUT, isSmaller ? rank : part, block, chunk)
        : new Place(area, part, block, chunk);
  }

  private boolean usesOutput() {
    return call.kind.usesRecvBuffer(rank == call.peer);
  }

  /** Checks every piece of the output, and returns them all. */
  List<Term> checkOutput(int size) {
    CallKind kind = call.kind;
    List<Term> results = new ArrayList<>();
    long blocks =
        call.bytes() == 0 || !usesOutput() ? 0 : Math.ceilDiv(call.bytes(), layout.blockBytes);
    for (int part = 0; part < (kind.gathers() ? size : 1); part++) {
      for (int piece = 0; piece < blocks * layout.chunks; piece++) {
        int block = piece / layout.chunks;
        int chunk = piece % layout.chunks;
        Term result =
            memory.getOrDefault(placeOf(OperandArea.OUTPUT, part, block, chunk), Term.UNDEFINED);
        List<Term> leaves = new ArrayList<>();
        result.addLeavesTo(leaves);
        int[] sources =
            kind.reduces()
                ? IntStream.range(0, size).toArray()
                : new int[] {kind.gathers() ? part : call.peer};
        List<Term> expected =
            Arrays.stream(sources)
                .mapToObj(source -> input(source, kind.scatters() ? rank : 0, block, chunk))
                .map(term -> kind.reduces() ? term.scaled() : term)
                .toList();
        leaves.sort((a, b) -> a.rank() - b.rank());
        assertThat(leaves).as("the output of rank %d", rank).isEqualTo(expected);
        assertThat(result.divisions()).isEqualTo(kind.reduces() ? 1 : 0);
        results.add(result);
      }
    }
    return results;
  }
}
