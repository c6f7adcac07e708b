package io.jccl.program;

import java.util.List;
import java.util.stream.Stream;

/**
 * One pass over memory, which folds the sources in order and stores the result in all targets.
 *
 * @param mode {@link #SCALES}, {@link #DIVIDES}, both or neither
 * @param block whose length it has: see {@link Cut}
 */
public record Cell(int mode, int block, List<Place> sources, List<Place> targets) {
  /** Each source is first multiplied by its rank's factor, if the call has factors. */
  public static final int SCALES = 1;

  /** The result is divided, if the call has a divisor. */
  public static final int DIVIDES = 2;

  static Cell copy(int block, Place source, Place target) {
    return new Cell(0, block, List.of(source), List.of(target));
  }

  Cell alsoTo(Place target) {
    return to(Stream.concat(targets.stream(), Stream.of(target)).toList());
  }

  Cell to(List<Place> others) {
    return new Cell(mode, block, sources, others);
  }
}
