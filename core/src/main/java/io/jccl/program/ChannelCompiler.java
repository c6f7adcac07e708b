package io.jccl.program;

import static io.jccl.program.Operand.OperandArea.INPUT;
import static io.jccl.program.Operand.OperandArea.OUTPUT;
import static io.jccl.program.Operand.OperandArea.SCRATCH;

import io.jccl.call.CallKind;
import io.jccl.program.FifoAccess.FifoRole;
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
  private static final int MAX_FIFOS = 8;

  private final CallKind kind;
  private final Schedule schedule;
  private final List<Integer> order;
  private final int channel;
  private final List<ProgramStep> steps = new ArrayList<>();

  /** What the last step has stored or sent. */
  private BlockRange lastRange = BlockRange.EMPTY;

  /**
   * Compiles a schedule.
   *
   * @param order the ranks, by their positions in the schedule
   * @param channel the channel, which selects the share of the data
   */
  ChannelCompiler(CallKind kind, Schedule schedule, List<Integer> order, int channel) {
    this.kind = kind;
    this.schedule = schedule;
    this.order = order;
    this.channel = channel;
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
      last.operations.replaceAll(
          operation -> operation.withExtraTarget(last.extend(peer, FifoRole.OUT)));
      return;
    }
    ProgramStep step = new ProgramStep(range.count() == 0);
    if (peer >= 0) {
      step.open(peer, move.kind() == MoveKind.SEND ? FifoRole.OUT : FifoRole.IN);
    }
    for (int i = 0; i < range.count(); i++) {
      List<Operand> sources =
          switch (move.kind()) {
            case SEND, COPY -> List.of(operand(move.from(), i));
            case RECEIVE -> List.of(step.extend(peer, FifoRole.IN));
            case REDUCE -> List.of(operand(move.from(), i), step.extend(peer, FifoRole.IN));
          };
      Operand target =
          move.kind() == MoveKind.SEND ? step.extend(peer, FifoRole.OUT) : operand(range, i);
      int block = kind.hasParts() ? channel : channel * schedule.blocks() + blockOf(range, i);
      step.operations.add(new ReduceCopy(0, block, sources, List.of(target)));
    }
    steps.add(step);
    lastRange = range;
  }

  private boolean joinsLast(BlockRange range, int peer) {
    return range.count() > 0
        && range.equals(lastRange)
        && steps.getLast().fifos.size() < MAX_FIFOS
        && steps.getLast().indexOf(peer, FifoRole.OUT) < 0;
  }

  private int blockOf(BlockRange range, int index) {
    return (range.first() + index) % schedule.blocks();
  }

  private Operand operand(BlockRange range, int index) {
    int block = blockOf(range, index);
    int own = channel * schedule.blocks() + block;
    return switch (range.area()) {
      case INPUT -> INPUT.block(!kind.hasParts() ? own : kind.scatters() ? order.get(block) : 0);
      case OUTPUT -> OUTPUT.block(!kind.hasParts() ? own : kind.gathers() ? order.get(block) : 0);
      case SCRATCH -> SCRATCH.block(own);
    };
  }
}
