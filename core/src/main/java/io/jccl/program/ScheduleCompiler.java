package io.jccl.program;

import static io.jccl.program.Operand.OperandArea.INPUT;
import static io.jccl.program.Operand.OperandArea.OUTPUT;
import static io.jccl.program.Operand.OperandArea.SCRATCH;

import io.jccl.program.FifoAccess.FifoRole;
import io.jccl.schedule.BlockRange;
import io.jccl.schedule.BlockRange.BufferArea;
import io.jccl.schedule.Move;
import io.jccl.schedule.Move.MoveKind;
import io.jccl.schedule.Schedule;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.ToIntFunction;
import org.jspecify.annotations.Nullable;

/**
 * Compiles one channel's schedule into steps, in the schedule's own terms: peers are its ranks, and
 * the operands in a buffer are its blocks. {@link RailCompiler} turns those into real ones.
 *
 * <p>It follows the values that the moves make, and ignores where the schedule keeps them. One
 * operation makes a value, and sends it on if it can. Only results reach the output, and a value
 * goes to scratch memory only if a later step needs it.
 */
final class ScheduleCompiler {
  /** More FIFOs in one step would keep the first receiver waiting for the last. */
  static final int MAX_FIFOS = 8;

  /** A block of the input, or the result of an operation. */
  private static final class Value {
    int inputBlock;
    @Nullable ReduceCopy operation;
    int step = -1;
    int scratchBlock = -1;
    int lastReadIn;
  }

  private final int blocks;
  private final int channel;
  private final List<ProgramStep> steps = new ArrayList<>();

  /** What the schedule has in each block of each area. */
  private final Map<Integer, Value> values = new HashMap<>();

  /** The values in scratch memory, by their blocks before those are reused. */
  private final List<Value> stored = new ArrayList<>();

  private int lastLag;

  private ScheduleCompiler(int blocks, int channel) {
    this.blocks = blocks;
    this.channel = channel;
  }

  /** The empty messages of channel 0 let each rank hear from all, so other channels have none. */
  static List<ProgramStep> compile(Schedule schedule, int channel, ToIntFunction<Move> lagOf) {
    ScheduleCompiler compiler = new ScheduleCompiler(schedule.blocks(), channel);
    for (List<Move> moves : schedule.steps()) {
      for (Move move : moves) {
        if (move.kind() == MoveKind.COPY) {
          compiler.copy(move);
        } else if (move.range().count() > 0 || channel == 0) {
          compiler.transfer(move, lagOf.applyAsInt(move));
        }
      }
    }
    compiler.storeResults();
    compiler.reuseScratch();
    return compiler.joinIndependentSteps();
  }

  private void copy(Move move) {
    for (int i = 0; i < move.into().count(); i++) {
      values.put(keyOf(move.into(), i), valueOf(move.from(), i));
    }
  }

  private void transfer(Move move, int lag) {
    int count = move.range().count();
    FifoRole role = move.kind() == MoveKind.SEND ? FifoRole.OUT : FifoRole.IN;
    Timing timing = new Timing(lag, count == 0 ? Timing.Chunks.FIRST : Timing.Chunks.ALL);
    if (!joinsLastStep(move.peer(), role, lag)) {
      steps.add(new ProgramStep());
      lastLag = lag;
    }
    Operand first = steps.getLast().extend(move.peer(), role, timing, count);
    for (int i = 0; i < count; i++) {
      Operand piece = Operand.piece(first.fifo(), i);
      int block = blockOf(move.range(), i);
      if (move.kind() == MoveKind.SEND) {
        operationWith(valueOf(move.from(), i), timing, block, true).to(piece);
      } else {
        ReduceCopy operation =
            move.kind() == MoveKind.REDUCE
                ? operationWith(valueOf(move.from(), i), timing, block, false)
                : steps.getLast().add(timing, channel, block);
        values.put(keyOf(move.into(), i), define(new Value(), operation.from(piece)));
      }
    }
  }

  /** A receive must not hold up an earlier send. */
  private boolean joinsLastStep(int peer, FifoRole role, int lag) {
    return !steps.isEmpty()
        && lag == lastLag
        && steps.getLast().fifos.size() < MAX_FIFOS
        && steps.getLast().indexOf(peer, role) < 0
        && (role == FifoRole.OUT || !steps.getLast().sends());
  }

  /**
   * Returns an operation of the last step whose result is a value. Once an input has been sent,
   * that operation stands for it, so that this rank goes on with the bits that its peer has.
   */
  private ReduceCopy operationWith(Value value, Timing timing, int block, boolean isSent) {
    ReduceCopy earlier = value.operation;
    if (earlier != null && value.step == steps.size() - 1) {
      return earlier;
    }
    ReduceCopy operation = steps.getLast().add(timing, channel, block);
    if (earlier == null) {
      if (isSent) {
        define(value, operation);
      }
      return operation.from(INPUT.at(value.inputBlock));
    }
    if (value.scratchBlock < 0) {
      value.scratchBlock = stored.size();
      stored.add(value);
      earlier.to(SCRATCH.at(value.scratchBlock));
    }
    value.lastReadIn = steps.size() - 1;
    return operation.from(SCRATCH.at(value.scratchBlock));
  }

  private Value define(Value value, ReduceCopy operation) {
    value.operation = operation;
    value.step = steps.size() - 1;
    return value;
  }

  private void storeResults() {
    ProgramStep copies = new ProgramStep();
    for (int block = 0; block < blocks; block++) {
      Value result = values.get(keyOf(BufferArea.OUTPUT, block));
      if (result != null) {
        ReduceCopy operation =
            result.operation != null
                ? result.operation
                : copies.add(Timing.EVERY_CHUNK, channel, block).from(INPUT.at(result.inputBlock));
        operation.to(OUTPUT.at(block));
      }
    }
    if (!copies.operations.isEmpty()) {
      steps.add(copies);
    }
  }

  /** Gives each stored value the first block that no earlier value still needs. */
  private void reuseScratch() {
    if (stored.isEmpty()) {
      return;
    }
    int[] blockOf = new int[stored.size()];
    BitSet taken = new BitSet();
    for (int index = 0; index < steps.size(); index++) {
      for (int i = 0; i < blockOf.length; i++) {
        if (stored.get(i).step == index) {
          blockOf[i] = taken.nextClearBit(0);
          taken.set(blockOf[i]);
        }
      }
      for (int i = 0; i < blockOf.length; i++) {
        if (stored.get(i).lastReadIn == index) {
          taken.clear(blockOf[i]);
        }
      }
      steps
          .get(index)
          .operations
          .replaceAll(
              operation ->
                  operation.map(at -> at.area() == SCRATCH ? SCRATCH.at(blockOf[at.index()]) : at));
    }
  }

  /** Steps with different lags work on different chunks, so one wait can serve both. */
  private List<ProgramStep> joinIndependentSteps() {
    List<ProgramStep> joined = new ArrayList<>();
    for (ProgramStep step : steps) {
      if (!joined.isEmpty() && areIndependent(joined.getLast(), step)) {
        joined.getLast().merge(step);
      } else {
        joined.add(step);
      }
    }
    return joined;
  }

  private static boolean areIndependent(ProgramStep earlier, ProgramStep later) {
    int lag = later.timings().iterator().next().lag();
    return earlier.timings().stream().noneMatch(timing -> timing.lag() == lag)
        && later.fifos.stream().allMatch(fifo -> earlier.indexOf(fifo.peer(), fifo.role()) < 0);
  }

  private Value valueOf(BlockRange range, int index) {
    Value value = values.get(keyOf(range, index));
    if (value == null) {
      value = new Value();
      value.inputBlock = blockOf(range, index);
      values.put(keyOf(range, index), value);
    }
    return value;
  }

  private int blockOf(BlockRange range, int index) {
    return (range.first() + index) % blocks;
  }

  private int keyOf(BlockRange range, int index) {
    return keyOf(range.area(), blockOf(range, index));
  }

  private int keyOf(BufferArea area, int block) {
    return area.ordinal() * blocks + block;
  }
}
