package io.jccl.chaos;

import io.jccl.Communicator;
import io.jccl.JcclException;
import io.jccl.Work;
import io.jccl.chaos.Fault.Moment;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * One rank's side of a random program, on the world and on the latest communicator that was split
 * from it. It goes on until the fault ends it, unless that is to come in close.
 */
final class Program implements AutoCloseable {
  /** How a step makes its calls. Blocking ones go on beside those that it has submitted. */
  private enum Form {
    ALONE,
    GROUP,
    SUBMITTED
  }

  /** A rank with a negative color sits out the steps of the split. */
  private static final List<Integer> COLORS = List.of(-1, 0, 0, 0, 1, 1);

  private final Plan plan;
  private final Team world;
  private final Saboteur saboteur;
  private @Nullable Team child;
  private Team current;
  private int step;

  Program(Plan plan, Team world, Saboteur saboteur) {
    this.plan = plan;
    this.world = world;
    this.saboteur = saboteur;
    current = world;
  }

  /** Returns whether it came to its end. If not, it has reported why and aborted everything. */
  boolean run() {
    try {
      for (; !plan.fault().comesAt(Moment.CLOSE, step); step++) {
        takeStep(Dice.forStep(plan.seed(), step));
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

  private void takeStep(Dice dice) {
    Fault fault = plan.fault();
    boolean fateful = fault.comesAt(Moment.CALL, step);
    current = world;
    if (fateful && fault.kind() == Fault.Kind.MISMATCH) {
      saboteur.reach(Moment.CALL, step);
      dice.pick(List.of(Clash.values())).provoke(world.comm(), fault.victim(), dice);
    } else if (fateful && fault.kind() == Fault.Kind.REFUSAL) {
      saboteur.reach(Moment.CALL, step);
      Refusal.provoke(world.comm(), plan.memory(), fault.victim(), dice);
    } else if (fault.comesAt(Moment.SPLIT, step) || (!fateful && dice.oneIn(16))) {
      split(dice);
    } else if (!fateful && dice.oneIn(3)) {
      if (child != null) {
        current = child;
        communicate(dice, dice.oneIn(60));
      }
    } else {
      communicate(dice, dice.oneIn(fateful ? 2 : 60));
    }
  }

  private void split(Dice dice) {
    List<Integer> colors = plan.ranks().stream().map(_ -> dice.pick(COLORS)).toList();
    List<Integer> keys = plan.ranks().stream().map(_ -> dice.below(3)).toList();
    int color = colors.get(world.comm().rank());
    close();
    saboteur.reach(Moment.SPLIT, step);
    Communicator made = world.comm().split(color, keys.get(world.comm().rank()));
    child = made == null ? null : world.child("color " + color + " of step " + step, made);
  }

  private void communicate(Dice dice, boolean large) {
    Communicator comm = current.comm();
    Form form = dice.pick(List.of(Form.values()));
    try (Batch batch = new Batch(comm, plan.memory(), dice);
        Batch beside = new Batch(comm, plan.memory(), dice)) {
      batch.add(Call.draw(dice, comm.size(), large && plan.memory() == Memory.HOST));
      for (int more = form == Form.ALONE ? 0 : dice.between(1, 3); more > 0; more--) {
        (form == Form.GROUP ? batch : beside).add(Call.draw(dice, comm.size(), false));
      }
      saboteur.reach(Moment.CALL, step);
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

  /** Closes what was split off. */
  @Override
  public void close() {
    if (child != null) {
      child.comm().close();
      child = null;
    }
  }
}
