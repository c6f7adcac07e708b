package io.jccl.program;

import io.jccl.program.Port.Role;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;

/**
 * What one rank's kernel does in a call, as data. The call's bytes are {@linkplain Cut cut} into
 * laps, and the kernel goes through the steps for a <i>wave</i> of a few laps at a time.
 *
 * <p>A FIFO holds two waves, so a rank can send one while its peer is still at the last.
 */
public final class Program {
  public static final int LAPS_IN_A_WAVE = 2;
  public static final int SLOTS = 2 * LAPS_IN_A_WAVE;

  /** The words that come before the first step. */
  private static final int PREAMBLE = 2;

  private final List<Step> steps;
  private final int[] starts;
  private final int[] words;

  /** Adds a step that waits for the borrowers, if any step lends. */
  Program(List<Step> given) {
    steps = new ArrayList<>(given);
    Step drain = new Step(true);
    given.stream()
        .flatMap(step -> step.ports.stream())
        .filter(port -> port.role() == Role.LEND)
        .forEach(port -> drain.open(port.peer(), Role.DRAIN));
    if (!drain.ports.isEmpty()) {
      steps.add(drain);
    }
    starts = new int[steps.size()];
    List<int[]> encoded = steps.stream().map(Program::encode).toList();
    for (int i = 0; i < starts.length; i++) {
      starts[i] = i == 0 ? PREAMBLE : starts[i - 1] + encoded.get(i - 1).length;
    }
    IntStream preamble =
        IntStream.of(drain.ports.isEmpty() ? 0 : starts[starts.length - 1], scratchBlocks());
    words = IntStream.concat(preamble, encoded.stream().flatMapToInt(IntStream::of)).toArray();
  }

  /** Not to be changed. */
  public List<Step> steps() {
    return steps;
  }

  /** As {@code program.cuh} reads it. Not to be changed. */
  public int[] words() {
    return words;
  }

  /** Where in the words a step begins. */
  public int startOf(int step) {
    return starts[step];
  }

  int scratchBlocks() {
    return steps.stream()
        .flatMap(step -> step.cells.stream())
        .flatMap(cell -> cell.targets().stream())
        .filter(place -> place.area() == Place.Area.SCRATCH)
        .mapToInt(place -> place.index() + 1)
        .max()
        .orElse(0);
  }

  private static int[] encode(Step step) {
    IntStream.Builder out = IntStream.builder();
    out.add(0).add(step.isOnce() ? 1 : 0).add(step.ports.size()).add(step.cells.size());
    step.ports.forEach(
        port -> out.add(port.end() << 2 | port.role().ordinal()).add(port.argument()));
    for (Cell cell : step.cells) {
      out.add(cell.mode()).add(cell.block()).add(cell.sources().size()).add(cell.targets().size());
      cell.sources().forEach(place -> out.add(encode(place)));
      cell.targets().forEach(place -> out.add(encode(place)));
    }
    int[] words = out.build().toArray();
    words[0] = words.length;
    return words;
  }

  private static int encode(Place place) {
    return place.index() << 8 | place.port() << 2 | place.area().ordinal();
  }
}
