package io.jccl.chaos;

import io.jccl.Communicator;
import io.jccl.JcclException;
import io.jccl.Work;
import io.jccl.chaos.Fault.Moment;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Runs one rank's side of a random program, on the world communicator and on the latest one that
 * was split from it. The program runs until the fault ends it, or until the step at which a fault
 * is planned for close.
 */
final class RandomProgram implements AutoCloseable {
  /**
   * How a step makes its calls. SUBMITTED also makes blocking calls while the submitted one runs.
   */
  private enum Form {
    ALONE,
    GROUP,
    SUBMITTED
  }

  /** A rank with a negative color skips the steps that use the split communicator. */
  private static final List<Integer> COLORS = List.of(-1, 0, 0, 0, 1, 1);

  private final RunPlan plan;
  private final NamedCommunicator world;
  private final FaultInjector injector;
  private @Nullable NamedCommunicator child;
  private NamedCommunicator current;
  private int step;

  RandomProgram(RunPlan plan, NamedCommunicator world, FaultInjector injector) {
    this.plan = plan;
    this.world = world;
    this.injector = injector;
    current = world;
  }

  /**
   * Returns whether the program reached its end. If not, it has reported the exception and aborted
   * its communicators.
   */
  boolean run() {
    try {
      for (; !plan.fault().comesAt(Moment.CLOSE, step); step++) {
        takeStep(SeededRandom.forStep(plan.seed(), step));
      }
      return true;
    } catch (JcclException e) {
      current.describe(e).report();
      world.comm().abort();
      if (child != null) {
        child.comm().abort();
      }
      return false;
    }
  }

  private void takeStep(SeededRandom random) {
    Fault fault = plan.fault();
    boolean fateful = fault.comesAt(Moment.CALL, step);
    current = world;
    if (fateful && fault.kind() == Fault.Kind.MISMATCH) {
      injector.reach(Moment.CALL, step);
      random.pick(List.of(MismatchKind.values())).provoke(world.comm(), fault.victim(), random);
    } else if (fateful && fault.kind() == Fault.Kind.REFUSAL) {
      injector.reach(Moment.CALL, step);
      RefusedCallSeries.provoke(world.comm(), plan.memory(), fault.victim(), random);
    } else if (fault.comesAt(Moment.SPLIT, step) || (!fateful && random.oneIn(16))) {
      split(random);
    } else if (!fateful && random.oneIn(3)) {
      if (child != null) {
        current = child;
        communicate(random, random.oneIn(60));
      }
    } else {
      communicate(random, random.oneIn(fateful ? 2 : 60));
    }
  }

  private void split(SeededRandom random) {
    List<Integer> colors = plan.ranks().stream().map(_ -> random.pick(COLORS)).toList();
    List<Integer> keys = plan.ranks().stream().map(_ -> random.below(3)).toList();
    int color = colors.get(world.comm().rank());
    close();
    injector.reach(Moment.SPLIT, step);
    Communicator made = world.comm().split(color, keys.get(world.comm().rank()));
    child = made == null ? null : world.child("color " + color + " of step " + step, made);
  }

  private void communicate(SeededRandom random, boolean large) {
    Communicator comm = current.comm();
    Form form = random.pick(List.of(Form.values()));
    try (PreparedCalls batch = new PreparedCalls(comm, plan.memory(), random);
        PreparedCalls beside = new PreparedCalls(comm, plan.memory(), random)) {
      batch.add(PlannedCall.draw(random, comm.size(), large && plan.memory() == MemoryKind.HOST));
      for (int more = form == Form.ALONE ? 0 : random.between(1, 3); more > 0; more--) {
        (form == Form.GROUP ? batch : beside).add(PlannedCall.draw(random, comm.size(), false));
      }
      injector.reach(Moment.CALL, step);
      switch (form) {
        case ALONE -> batch.perform(batch::make);
        case GROUP -> batch.perform(calls -> calls.group(batch::make));
        case SUBMITTED -> {
          Work work = comm.submit(batch::make);
          try {
            beside.finish(() -> beside.make(comm));
          } finally {
            batch.finish(work::await);
          }
        }
      }
    }
  }

  /** Closes the split communicator. */
  @Override
  public void close() {
    if (child != null) {
      child.comm().close();
      child = null;
    }
  }
}
