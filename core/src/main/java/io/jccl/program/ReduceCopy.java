package io.jccl.program;

import java.util.List;
import java.util.stream.Stream;

/**
 * One pass over memory, which reduces the sources in order and stores the result in all targets.
 *
 * @param mode {@link #SCALES}, {@link #DIVIDES}, both or neither
 * @param block the block whose length the operation has: see {@link ChunkLayout}
 */
public record ReduceCopy(int mode, int block, List<Operand> sources, List<Operand> targets) {
  /** Each source is first multiplied by its rank's factor, if the call has factors. */
  public static final int SCALES = 1;

  /** The result is divided, if the call has a divisor. */
  public static final int DIVIDES = 2;

  static ReduceCopy copy(int block, Operand source, Operand target) {
    return new ReduceCopy(0, block, List.of(source), List.of(target));
  }

  ReduceCopy withExtraTarget(Operand target) {
    return withTargets(Stream.concat(targets.stream(), Stream.of(target)).toList());
  }

  ReduceCopy withTargets(List<Operand> others) {
    return new ReduceCopy(mode, block, sources, others);
  }
}
