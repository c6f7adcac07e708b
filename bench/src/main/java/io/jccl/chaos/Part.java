package io.jccl.chaos;

import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.DataType;
import io.jccl.JcclException;
import io.jccl.ReduceOp;
import io.jccl.UniqueId;
import io.jccl.chaos.Event.Kind;
import io.jccl.chaos.Fault.Moment;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.stream.IntStream;

/** One rank's part in a run: init, the program, and recovery from the fault. */
final class Part implements AutoCloseable {
  private final Plan plan;
  private final int rank;
  private final UniqueId id;
  private final Saboteur saboteur;
  private final Deque<Communicator> open = new ArrayDeque<>();
  private boolean hasJoined;

  Part(Plan plan, int rank, UniqueId id) {
    this.plan = plan;
    this.rank = rank;
    this.id = id;
    saboteur = new Saboteur(plan, rank);
  }

  /** Leaves open what peers may still need, so that a rank that comes late finds them there. */
  void play(Config config) {
    try {
      saboteur.reach(Moment.INIT, 0);
      open.push(Communicator.initRank(plan.size(), id, rank, config));
      hasJoined = true;
    } catch (JcclException e) {
      Team.describe(e, Team.WORLD, plan.ranks()).report();
      saboteur.await();
      return;
    }
    Team world = new Team(Team.WORLD, open.getFirst(), plan.ranks());
    saboteur.aimAt(world.comm());
    try (Program program = new Program(plan, world, saboteur)) {
      if (program.run()) {
        saboteur.reach(Moment.CLOSE, plan.fault().step());
        close();
      } else if (plan.sequel() instanceof Plan.Sequel.VictimLeaves
          && plan.fault().victim() == rank) {
        close();
      } else {
        saboteur.await();
        if (plan.returnsLate(rank)) {
          IO.readln();
        }
        saboteur.reachShrink();
        recover(world, 1);
      }
    }
    saboteur.await();
  }

  /** Shrinks until an all-reduce succeeds among ranks that are all to stay alive. */
  private void recover(Team failed, int generation) {
    new Event(Kind.SHRINKING, failed.name(), List.of(), "").report();
    try {
      open.push(failed.comm().shrink());
    } catch (JcclException e) {
      new Event(Kind.STRANDED, failed.name(), List.of(), e.toString()).report();
      return;
    }
    Team team = failed.child(Team.SHRUNK + generation, open.getFirst());
    new Event(Kind.SHRUNK, team.name(), team.members(), progress(team.comm())).report();
    try {
      do {
        allReduce(team.comm(), new Dice(plan.seed() + generation));
      } while (team.members().stream().anyMatch(plan::kills));
      new Event(Kind.RECOVERED, team.name(), team.members(), "").report();
    } catch (JcclException e) {
      team.describe(e).report();
      recover(team, generation + 1);
    }
  }

  private static String progress(Communicator comm) {
    return "after calls " + IntStream.range(0, comm.size()).mapToObj(comm::parentProgress).toList();
  }

  private void allReduce(Communicator comm, Dice dice) {
    int count = dice.spread(1, 20_000);
    int salt = dice.below(Integer.MAX_VALUE);
    try (Batch batch = new Batch(comm, plan.memory(), dice)) {
      batch.add(
          new Call(
              Call.Kind.ALL_REDUCE, DataType.INT32, ReduceOp.SUM, count, 0, comm.size(), salt));
      batch.perform(batch::make);
    }
  }

  @Override
  public void close() {
    while (!open.isEmpty()) {
      open.pop().close();
    }
    if (!hasJoined && rank == plan.creator()) {
      Communicator.initRank(1, id, 0).close(); // an id keeps its port until it has been used
    }
  }
}
