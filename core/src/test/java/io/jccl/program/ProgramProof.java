package io.jccl.program;

import static java.util.Comparator.comparing;
import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.program.Operand.OperandArea;
import io.jccl.program.SymbolicRank.Term;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.IntFunction;
import java.util.stream.IntStream;

/**
 * Runs all ranks' programs on symbols, as the kernels would, over bounded FIFOs. It checks that no
 * rank deadlocks, overruns a slot or ends before it has heard from all others, and that each result
 * is right and the same on all ranks.
 */
final class ProgramProof {
  private record Message(List<Term> pieces, BitSet heardFrom) {}

  /** A step for a whole batch, which is what a stream waits for. Kernels wait for less. */
  private record Turn(ProgramStep step, int iteration) {}

  private final GpuTopology topology;
  private final Call call;
  private final List<SymbolicRank> ranks;
  private final Map<List<Integer>, Deque<Message>> fifos = new HashMap<>();

  ProgramProof(
      GpuTopology topology, IntFunction<GpuPlanner> planners, Call call, boolean isInPlace) {
    this.topology = topology;
    this.call = call;
    ranks =
        IntStream.range(0, topology.layout().size())
            .mapToObj(rank -> new SymbolicRank(rank, planners.apply(rank), call, isInPlace))
            .toList();
  }

  void check() {
    if (ranks.getFirst().program.usesPackets()) {
      IntStream.range(0, ranks.getFirst().layout.chunks).forEach(this::runPackets);
    } else {
      runSteps();
    }
    List<List<Term>> results = new ArrayList<>();
    for (SymbolicRank rank : ranks) {
      assertThat(rank.heardFrom.cardinality()).as("ranks heard from").isEqualTo(ranks.size());
      long scratch =
          (long) rank.layout.batch * rank.program.scratchBlocks() * rank.layout.chunkBytes;
      assertThat(scratch).isLessThanOrEqualTo(GpuPlanner.SCRATCH_BYTES);
      results.add(rank.checkOutput(ranks.size()));
    }
    if (call.kind == CallKind.ALL_REDUCE) {
      assertThat(results).as("the order of additions").containsOnly(results.getFirst());
    }
  }

  private void runSteps() {
    List<Deque<Turn>> left = ranks.stream().map(this::turnsOf).toList();
    for (boolean moved = true; moved; ) {
      moved = false;
      for (SymbolicRank rank : ranks) {
        Deque<Turn> turns = left.get(rank.rank);
        while (!turns.isEmpty() && isReady(rank, turns.peek())) {
          Turn turn = turns.remove();
          IntStream.range(0, rank.layout.batch).forEach(index -> run(rank, turn, index));
          moved = true;
        }
      }
    }
    assertThat(left).as("steps that never ran").allMatch(Deque::isEmpty);
    assertThat(fifos.values()).as("messages that nobody read").allMatch(Deque::isEmpty);
  }

  private Deque<Turn> turnsOf(SymbolicRank rank) {
    Deque<Turn> turns = new ArrayDeque<>();
    for (int iteration = 0; iteration < rank.program.iterations(rank.layout); iteration++) {
      for (ProgramStep step : rank.program.steps()) {
        assertThat(step.fifos().size()).isLessThanOrEqualTo(64);
        turns.add(new Turn(step, iteration));
      }
    }
    return turns;
  }

  private boolean isReady(SymbolicRank rank, Turn turn) {
    for (FifoAccess access : turn.step.fifos()) {
      int due = access.timing().chunksDue(rank.layout, turn.iteration);
      // Between machines, each end has slots.
      int slots =
          Program.SLOTS * (topology.layout().areLocalPeers(rank.rank, access.peer()) ? 1 : 2);
      int unread = fifoOf(rank, access).size();
      if (due > (access.sends() ? slots - unread : unread)) {
        return false;
      }
    }
    return true;
  }

  private void run(SymbolicRank rank, Turn turn, int index) {
    List<Term[]> messages = new ArrayList<>();
    for (FifoAccess access : turn.step.fifos()) {
      Term[] pieces = new Term[access.pieces()];
      if (access.timing().chunkAt(rank.layout, turn.iteration, index) >= 0 && !access.sends()) {
        Message message = fifoOf(rank, access).remove();
        assertThat(message.pieces.size()).as("a message's pieces").isEqualTo(pieces.length);
        rank.heardFrom.or(message.heardFrom);
        pieces = message.pieces.toArray(Term[]::new);
      }
      messages.add(pieces);
    }
    rank.run(turn.step.operations(), turn.iteration, index, messages);
    for (int i = 0; i < messages.size(); i++) {
      FifoAccess access = turn.step.fifos().get(i);
      if (access.timing().chunkAt(rank.layout, turn.iteration, index) >= 0 && access.sends()) {
        assertThat((long) access.pieces() * rank.layout.chunkBytes)
            .isLessThanOrEqualTo(topology.slotBytes(rank.rank, access.peer()));
        fifoOf(rank, access)
            .add(new Message(Arrays.asList(messages.get(i)), (BitSet) rank.heardFrom.clone()));
      }
    }
  }

  private Deque<Message> fifoOf(SymbolicRank rank, FifoAccess access) {
    return fifos.computeIfAbsent(keyOf(rank, access), _ -> new ArrayDeque<>());
  }

  private static List<Integer> keyOf(SymbolicRank rank, FifoAccess access) {
    return access.sends() ? List.of(rank.rank, access.peer()) : List.of(access.peer(), rank.rank);
  }

  /** Channels are independent, so each must get through by itself. */
  private void runPackets(int chunk) {
    assertThat(ranks)
        .as("channels would share scratch memory")
        .noneMatch(rank -> rank.program.channels() > 1 && rank.program.scratchBlocks() > 0);
    Map<List<Integer>, Term[]> packets = new HashMap<>();
    Map<List<Object>, BitSet> heardFrom = new HashMap<>();
    for (int channel = 0; channel < ranks.getFirst().program.channels(); channel++) {
      int ownChannel = channel;
      List<Deque<ReduceCopy>> left = new ArrayList<>();
      for (SymbolicRank rank : ranks) {
        left.add(new ArrayDeque<>(rank.program.steps().getFirst().operations()));
        left.getLast().removeIf(operation -> operation.channel() != ownChannel);
      }
      for (boolean moved = true; moved; ) {
        moved = false;
        for (SymbolicRank rank : ranks) {
          Deque<ReduceCopy> operations = left.get(rank.rank);
          while (!operations.isEmpty()
              && tryRun(rank, operations.peek(), chunk, packets, heardFrom)) {
            operations.remove();
            moved = true;
          }
        }
      }
      assertThat(left).as("operations that never ran").allMatch(Deque::isEmpty);
    }
    assertThat(packets.values()).allSatisfy(pieces -> assertThat(pieces).doesNotContainNull());
    assertThat(heardFrom).as("pieces that nobody read").isEmpty();
  }

  private boolean tryRun(
      SymbolicRank rank,
      ReduceCopy operation,
      int chunk,
      Map<List<Integer>, Term[]> packets,
      Map<List<Object>, BitSet> heardFrom) {
    List<FifoAccess> accesses = rank.program.steps().getFirst().fifos();
    assertThat(accesses.size()).isLessThanOrEqualTo(Program.MAX_PACKET_FIFOS);
    assertThat(rank.program.steps().getFirst().operations().size())
        .isLessThanOrEqualTo(Program.MAX_PACKET_OPERATIONS);
    assertThat(areasOf(operation.sources())).matches("[IS]?F{0,2}");
    assertThat(areasOf(operation.targets().stream().sorted(comparing(Operand::area)).toList()))
        .matches("O?S?F{0,2}");
    List<Term[]> messages = new ArrayList<>();
    for (FifoAccess access : accesses) {
      assertThat((long) access.pieces() * rank.layout.chunkBytes)
          .isLessThanOrEqualTo((long) rank.layout.messages * topology.slots().packetData());
      messages.add(packets.computeIfAbsent(keyOf(rank, access), _ -> new Term[access.pieces()]));
    }
    List<List<Object>> received = piecesOf(rank, operation.sources());
    if (!heardFrom.keySet().containsAll(received)) {
      return false;
    }
    received.forEach(piece -> rank.heardFrom.or(heardFrom.remove(piece)));
    rank.run(List.of(operation), chunk, 0, messages);
    piecesOf(rank, operation.targets())
        .forEach(piece -> heardFrom.put(piece, (BitSet) rank.heardFrom.clone()));
    return true;
  }

  private static String areasOf(List<Operand> operands) {
    return operands.stream().map(each -> each.area().name().substring(0, 1)).collect(joining());
  }

  private static List<List<Object>> piecesOf(SymbolicRank rank, List<Operand> operands) {
    List<FifoAccess> accesses = rank.program.steps().getFirst().fifos();
    return operands.stream()
        .filter(operand -> operand.area() == OperandArea.FIFO)
        .map(operand -> List.<Object>of(keyOf(rank, accesses.get(operand.fifo())), operand.index()))
        .toList();
  }
}
