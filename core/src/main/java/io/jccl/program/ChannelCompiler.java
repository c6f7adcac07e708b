package io.jccl.program;

import static io.jccl.program.Operand.Area.INPUT;
import static io.jccl.program.Operand.Area.OUTPUT;
import static io.jccl.program.Operand.Area.SCRATCH;

import io.jccl.call.CallKind;
import io.jccl.program.FifoAccess.Role;
import io.jccl.schedule.BlockRange;
import io.jccl.schedule.Move;
import io.jccl.schedule.Move.MoveKind;
import io.jccl.schedule.Schedule;
import java.util.ArrayList;
import java.util.List;

/**
 * Compiles one channel's schedule, on its share of a call's data, into program steps. Moves run in
 * the order in which they are listed, and a send is merged into the previous step if that step has
 * just stored or sent the same blocks.
 */
final class ChannelCompiler {
  /** More sends in one step would keep the first receiver waiting for the last. */
  private static final int MOST_PORTS = 8;

  private final CallKind kind;
  private final Schedule schedule;
  private final List<Integer> order;
  private final int number;
  private final List<ProgramStep> steps = new ArrayList<>();

  /** What the last step has stored or sent. */
  private BlockRange inHand = BlockRange.EMPTY;

  /**
   * Compiles a schedule.
   *
   * @param order the ranks, by their positions in the schedule
   * @param number the channel, which selects the share of the data
   */
  ChannelCompiler(CallKind kind, Schedule schedule, List<Integer> order, int number) {
    this.kind = kind;
    this.schedule = schedule;
    this.order = order;
    this.number = number;
    schedule.steps().forEach(moves -> moves.forEach(this::add));
  }

  List<ProgramStep> steps() {
    return steps;
  }

  private void add(Move move) {
    BlockRange range = move.range();
    int peer = move.kind() == MoveKind.COPY ? -1 : order.get(move.peer());
    if (move.kind() == MoveKind.SEND && joinsLast(range, peer)) {
      ProgramStep last = steps.getLast();
      last.cells.replaceAll(cell -> cell.alsoTo(last.extend(peer, Role.OUT)));
      return;
    }
    ProgramStep step = new ProgramStep(range.count() == 0);
    if (peer >= 0) {
      step.open(peer, move.kind() == MoveKind.SEND ? Role.OUT : Role.IN);
    }
    for (int i = 0; i < range.count(); i++) {
      List<Operand> sources =
          switch (move.kind()) {
            case SEND, COPY -> List.of(operand(move.from(), i));
            case RECEIVE -> List.of(step.extend(peer, Role.IN));
            case REDUCE -> List.of(operand(move.from(), i), step.extend(peer, Role.IN));
          };
      Operand target =
          move.kind() == MoveKind.SEND ? step.extend(peer, Role.OUT) : operand(range, i);
      int block = kind.hasParts() ? number : number * schedule.blocks() + blockOf(range, i);
      step.cells.add(new ReduceCopy(0, block, sources, List.of(target)));
    }
    steps.add(step);
    inHand = range;
  }

  private boolean joinsLast(BlockRange range, int peer) {
    return range.count() > 0
        && range.equals(inHand)
        && steps.getLast().ports.size() < MOST_PORTS
        && steps.getLast().indexOf(peer, Role.OUT) < 0;
  }

  private int blockOf(BlockRange range, int index) {
    return (range.first() + index) % schedule.blocks();
  }

  private Operand operand(BlockRange range, int index) {
    int block = blockOf(range, index);
    int own = number * schedule.blocks() + block;
    return switch (range.area()) {
      case INPUT -> INPUT.block(!kind.hasParts() ? own : kind.scatters() ? order.get(block) : 0);
      case OUTPUT -> OUTPUT.block(!kind.hasParts() ? own : kind.gathers() ? order.get(block) : 0);
      case SCRATCH -> SCRATCH.block(own);
    };
  }
}
