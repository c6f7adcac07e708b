package io.jccl.program;

import static io.jccl.program.Operand.OperandArea.INPUT;
import static io.jccl.program.Operand.OperandArea.OUTPUT;

import io.jccl.program.FifoAccess.FifoRole;
import java.util.List;

/**
 * The programs that move one buffer. They address their peer as rank 0, and the work item says
 * which rank that really is.
 */
public final class SendRecvPrograms {
  public static final Program SEND = send();
  public static final Program EXPOSE = expose();
  public static final Program RECEIVE = receive();

  /** From the input to the output. */
  public static final Program COPY = copy();

  private SendRecvPrograms() {}

  private static Program send() {
    ProgramStep step = new ProgramStep(false);
    return of(step, INPUT.block(0), step.extend(0, FifoRole.OUT));
  }

  private static Program expose() {
    ProgramStep step = new ProgramStep(false);
    step.open(0, FifoRole.EXPOSE);
    return new Program(List.of(step));
  }

  private static Program receive() {
    ProgramStep step = new ProgramStep(false);
    return of(step, step.extend(0, FifoRole.IN), OUTPUT.block(0));
  }

  private static Program copy() {
    return of(new ProgramStep(false), INPUT.block(0), OUTPUT.block(0));
  }

  private static Program of(ProgramStep step, Operand source, Operand target) {
    step.operations.add(ReduceCopy.copy(0, source, target));
    return new Program(List.of(step));
  }
}
