package io.jccl.chaos;

import io.jccl.Communicator;
import io.jccl.JcclException;
import io.jccl.Work;
import io.jccl.chaos.Fault.Phase;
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
  private enum CallMode {
    SINGLE,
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
      for (; !plan.fault().isPlannedAt(Phase.CLOSE, step); step++) {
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
    boolean isFaultStep = fault.isPlannedAt(Phase.CALL, step);
    current = world;
    if (isFaultStep && fault.kind() == Fault.Kind.MISMATCH) {
      injector.onPhase(Phase.CALL, step);
      random.pick(List.of(MismatchKind.values())).makeCall(world.comm(), fault.victim(), random);
    } else if (isFaultStep && fault.kind() == Fault.Kind.REFUSAL) {
      injector.onPhase(Phase.CALL, step);
      RefusedCallSeries.makeCalls(world.comm(), plan.memory(), fault.victim(), random);
    } else if (fault.isPlannedAt(Phase.SPLIT, step) || (!isFaultStep && random.oneIn(16))) {
      split(random);
    } else if (!isFaultStep && random.oneIn(3)) {
      if (child != null) {
        current = child;
        communicate(random, random.oneIn(60));
      }
    } else {
      communicate(random, random.oneIn(isFaultStep ? 2 : 60));
    }
  }

  private void split(SeededRandom random) {
    List<Integer> colors = plan.ranks().stream().map(_ -> random.pick(COLORS)).toList();
    List<Integer> keys = plan.ranks().stream().map(_ -> random.below(3)).toList();
    int color = colors.get(world.comm().rank());
    close();
    injector.onPhase(Phase.SPLIT, step);
    Communicator created = world.comm().split(color, keys.get(world.comm().rank()));
    child = created == null ? null : world.child("color " + color + " of step " + step, created);
  }

  private void communicate(SeededRandom random, boolean large) {
    Communicator comm = current.comm();
    CallMode mode = random.pick(List.of(CallMode.values()));
    try (PreparedCalls batch = new PreparedCalls(comm, plan.memory(), random);
        PreparedCalls concurrent = new PreparedCalls(comm, plan.memory(), random)) {
      batch.add(PlannedCall.draw(random, comm.size(), large && plan.memory() == MemoryKind.HOST));
      for (int more = mode == CallMode.SINGLE ? 0 : random.between(1, 3); more > 0; more--) {
        (mode == CallMode.GROUP ? batch : concurrent)
            .add(PlannedCall.draw(random, comm.size(), false));
      }
      injector.onPhase(Phase.CALL, step);
      switch (mode) {
        case SINGLE -> batch.execute(batch::issue);
        case GROUP -> batch.execute(calls -> calls.group(batch::issue));
        case SUBMITTED -> {
          Work work = comm.submit(batch::issue);
          try {
            concurrent.runAndCheck(() -> concurrent.issue(comm));
          } finally {
            batch.runAndCheck(work::await);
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
