package io.jccl.program;

import static io.jccl.program.Place.Area.INPUT;
import static io.jccl.program.Place.Area.OUTPUT;
import static io.jccl.program.Place.Area.SCRATCH;

import io.jccl.call.CallKind;
import io.jccl.program.Port.Role;
import io.jccl.schedule.BlockRange;
import io.jccl.schedule.Move;
import io.jccl.schedule.Move.Verb;
import io.jccl.schedule.Schedule;
import java.util.ArrayList;
import java.util.List;

/**
 * One schedule, on its share of a call's data, as steps. Moves run in the order in which they are
 * listed, and a send joins the step that has just had its data in hand.
 */
final class Rail {
  /** More sends in one step would keep the first receiver waiting for the last. */
  private static final int MOST_PORTS = 8;

  private final CallKind kind;
  private final Schedule schedule;
  private final List<Integer> order;
  private final int number;
  private final List<Step> steps = new ArrayList<>();

  /** What the last step has stored or sent. */
  private BlockRange inHand = BlockRange.NOTHING;

  /**
   * @param order the ranks, by their places in the schedule
   * @param number which share of the data is this one's
   */
  Rail(CallKind kind, Schedule schedule, List<Integer> order, int number) {
    this.kind = kind;
    this.schedule = schedule;
    this.order = order;
    this.number = number;
    schedule.steps().forEach(moves -> moves.forEach(this::add));
  }

  List<Step> steps() {
    return steps;
  }

  private void add(Move move) {
    BlockRange range = move.range();
    int peer = move.verb() == Verb.COPY ? -1 : order.get(move.peer());
    if (move.verb() == Verb.SEND && joinsLast(range, peer)) {
      Step last = steps.getLast();
      last.cells.replaceAll(cell -> cell.alsoTo(last.extend(peer, Role.OUT)));
      return;
    }
    Step step = new Step(range.count() == 0);
    if (peer >= 0) {
      step.open(peer, move.verb() == Verb.SEND ? Role.OUT : Role.IN);
    }
    for (int i = 0; i < range.count(); i++) {
      List<Place> sources =
          switch (move.verb()) {
            case SEND, COPY -> List.of(place(move.from(), i));
            case RECEIVE -> List.of(step.extend(peer, Role.IN));
            case REDUCE -> List.of(place(move.from(), i), step.extend(peer, Role.IN));
          };
      Place target = move.verb() == Verb.SEND ? step.extend(peer, Role.OUT) : place(range, i);
      int block = kind.hasParts() ? number : number * schedule.blocks() + blockOf(range, i);
      step.cells.add(new Cell(0, block, sources, List.of(target)));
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

  private Place place(BlockRange range, int index) {
    int block = blockOf(range, index);
    int own = number * schedule.blocks() + block;
    return switch (range.area()) {
      case INPUT -> INPUT.block(!kind.hasParts() ? own : kind.scatters() ? order.get(block) : 0);
      case OUTPUT -> OUTPUT.block(!kind.hasParts() ? own : kind.gathers() ? order.get(block) : 0);
      case SCRATCH -> SCRATCH.block(own);
    };
  }
}
