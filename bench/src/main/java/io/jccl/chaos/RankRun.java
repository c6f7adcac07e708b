package io.jccl.chaos;

import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.DataType;
import io.jccl.JcclException;
import io.jccl.ReduceOp;
import io.jccl.UniqueId;
import io.jccl.chaos.Fault.Phase;
import io.jccl.chaos.RankEvent.Kind;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.stream.IntStream;

/** Runs one rank through a run: init, the program, and recovery from the fault. */
final class RankRun implements AutoCloseable {
  private final RunPlan plan;
  private final int rank;
  private final UniqueId id;
  private final FaultInjector injector;
  private final Deque<Communicator> openComms = new ArrayDeque<>();
  private boolean hasJoined;

  RankRun(RunPlan plan, int rank, UniqueId id) {
    this.plan = plan;
    this.rank = rank;
    this.id = id;
    injector = new FaultInjector(plan, rank);
  }

  /**
   * Runs the rank. Communicators that peers may still need stay open, so that a late rank can still
   * reach them.
   */
  void run(Config config) {
    try {
      injector.onPhase(Phase.INIT, 0);
      openComms.push(Communicator.initRank(plan.size(), id, rank, config));
      hasJoined = true;
    } catch (JcclException e) {
      NamedCommunicator.describe(e, NamedCommunicator.WORLD, plan.ranks()).report();
      injector.await();
      return;
    }
    NamedCommunicator world =
        new NamedCommunicator(NamedCommunicator.WORLD, openComms.getFirst(), plan.ranks());
    injector.setWorld(world.comm());
    try (RandomProgram program = new RandomProgram(plan, world, injector)) {
      if (program.run()) {
        injector.onPhase(Phase.CLOSE, plan.fault().step());
        close();
      } else if (plan.followUp() instanceof RunPlan.FollowUp.VictimLeaves
          && plan.fault().victim() == rank) {
        close();
      } else {
        injector.await();
        if (plan.returnsLate(rank)) {
          IO.readln();
        }
        injector.onShrink();
        recover(world, 1);
      }
    }
    injector.await();
  }

  /** Shrinks until an all-reduce succeeds among ranks that the plan does not kill. */
  private void recover(NamedCommunicator failed, int generation) {
    new RankEvent(Kind.SHRINKING, failed.name(), List.of(), "").report();
    try {
      openComms.push(failed.comm().shrink());
    } catch (JcclException e) {
      new RankEvent(Kind.SHRINK_FAILED, failed.name(), List.of(), e.toString()).report();
      return;
    }
    NamedCommunicator shrunk =
        failed.child(NamedCommunicator.SHRUNK_PREFIX + generation, openComms.getFirst());
    new RankEvent(Kind.SHRUNK, shrunk.name(), shrunk.members(), progress(shrunk.comm())).report();
    try {
      do {
        allReduce(shrunk.comm(), new SeededRandom(plan.seed() + generation));
      } while (shrunk.members().stream().anyMatch(plan::kills));
      new RankEvent(Kind.RECOVERED, shrunk.name(), shrunk.members(), "").report();
    } catch (JcclException e) {
      shrunk.describe(e).report();
      recover(shrunk, generation + 1);
    }
  }

  private static String progress(Communicator comm) {
    return "after calls " + IntStream.range(0, comm.size()).mapToObj(comm::parentProgress).toList();
  }

  private void allReduce(Communicator comm, SeededRandom random) {
    int count = random.logUniform(1, 20_000);
    int salt = random.below(Integer.MAX_VALUE);
    try (PreparedCalls batch = new PreparedCalls(comm, plan.memory(), random)) {
      batch.add(
          new PlannedCall(
              PlannedCall.Kind.ALL_REDUCE,
              DataType.INT32,
              ReduceOp.SUM,
              count,
              0,
              comm.size(),
              salt));
      batch.execute(batch::issue);
    }
  }

  @Override
  public void close() {
    while (!openComms.isEmpty()) {
      openComms.pop().close();
    }
    if (!hasJoined && rank == plan.creator()) {
      Communicator.initRank(1, id, 0).close(); // an id keeps its port until it has been used
    }
  }
}
