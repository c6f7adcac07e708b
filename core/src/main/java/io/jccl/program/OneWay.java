package io.jccl.program;

import static io.jccl.program.Place.Area.INPUT;
import static io.jccl.program.Place.Area.OUTPUT;

import io.jccl.program.Port.Role;
import java.util.List;

/** The programs that move one buffer. They know their peer as rank 0: a job says who that is. */
public final class OneWay {
  public static final Program SEND = send();
  public static final Program LEND = lend();
  public static final Program RECEIVE = receive();

  /** From the input to the output. */
  public static final Program COPY = copy();

  private OneWay() {}

  private static Program send() {
    Step step = new Step(false);
    return of(step, INPUT.block(0), step.extend(0, Role.OUT));
  }

  private static Program lend() {
    Step step = new Step(false);
    step.open(0, Role.LEND);
    return new Program(List.of(step));
  }

  private static Program receive() {
    Step step = new Step(false);
    return of(step, step.extend(0, Role.IN), OUTPUT.block(0));
  }

  private static Program copy() {
    return of(new Step(false), INPUT.block(0), OUTPUT.block(0));
  }

  private static Program of(Step step, Place source, Place target) {
    step.cells.add(Cell.copy(0, source, target));
    return new Program(List.of(step));
  }
}
