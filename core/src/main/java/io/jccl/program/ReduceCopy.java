package io.jccl.program;

import java.util.ArrayList;
import java.util.List;
import java.util.function.UnaryOperator;

/**
 * One pass over a piece, which reduces the sources in order and stores the result in all targets.
 * The lists grow while a program is being built, and are not to be changed afterwards.
 *
 * @param block the block of the buffers, or of their parts: see {@link ChunkLayout}
 * @param channel the ring or tree that it belongs to. Channels do not depend on each other.
 * @param isFinalSum whether it completes a reduction, and so divides it if the call has a divisor
 */
public record ReduceCopy(
    Timing timing,
    int channel,
    int block,
    boolean isFinalSum,
    List<Operand> sources,
    List<Operand> targets) {
  /** The mode of an operation that multiplies sources by their factors, if the call has any. */
  public static final int SCALES = 1;

  /** The mode of an operation that divides its result, if the call has a divisor. */
  public static final int DIVIDES = 2;

  /** A warp waits for its loads and not for its stores, so a source costs as much as 3 targets. */
  public static final int SOURCE_COST = 3;

  ReduceCopy(Timing timing, int channel, int block) {
    this(timing, channel, block, false, new ArrayList<>(), new ArrayList<>());
  }

  ReduceCopy from(Operand source) {
    sources.add(source);
    return this;
  }

  ReduceCopy to(Operand target) {
    targets.add(target);
    return this;
  }

  ReduceCopy asFinalSum() {
    return new ReduceCopy(timing, channel, block, true, sources, targets);
  }

  ReduceCopy later() {
    return new ReduceCopy(timing.later(1), channel, block, isFinalSum, sources, targets);
  }

  int mode() {
    boolean scales = false;
    for (Operand source : sources) {
      scales |= source.isUnscaled();
    }
    return (scales ? SCALES : 0) | (isFinalSum ? DIVIDES : 0);
  }

  /** Returns the time that a byte takes, as a multiple of the time to store it. */
  public int cost() {
    return SOURCE_COST * sources.size() + targets.size();
  }

  int operandCount() {
    return sources.size() + targets.size();
  }

  /** Returns the same operation on other operands. */
  ReduceCopy map(UnaryOperator<Operand> replace) {
    ReduceCopy mapped =
        new ReduceCopy(timing, channel, block, isFinalSum, new ArrayList<>(), new ArrayList<>());
    sources.forEach(source -> mapped.from(replace.apply(source)));
    targets.forEach(target -> mapped.to(replace.apply(target)));
    return mapped;
  }
}
