package io.jccl.chaos;

import io.jccl.Communicator;
import io.jccl.chaos.Fault.Kind;
import io.jccl.chaos.Fault.Phase;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;

/**
 * Injects the faults that the plan has for one rank. It runs in the victim's own process, so that
 * it can hit a phase that lasts only microseconds.
 */
final class FaultInjector {
  private final RunPlan plan;
  private final int rank;
  private final Thread rankThread = Thread.currentThread();
  private final CompletableFuture<Communicator> world = new CompletableFuture<>();
  private CompletableFuture<?> injection = CompletableFuture.completedFuture(null);

  FaultInjector(RunPlan plan, int rank) {
    this.plan = plan;
    this.rank = rank;
  }

  /** Sets the communicator that an ABORT fault aborts. */
  void setWorld(Communicator comm) {
    world.complete(comm);
  }

  /** Schedules the fault, if this rank is the victim and this is the planned phase and step. */
  void onPhase(Phase phase, int step) {
    Fault fault = plan.fault();
    if (fault.victim() == rank && fault.isPlannedAt(phase, step)) {
      schedule(fault.kind(), fault.delayMicros());
    }
  }

  void onShrink() {
    if (plan.followUp() instanceof RunPlan.FollowUp.Death(int victim, int micros)
        && victim == rank) {
      schedule(Kind.KILL, micros);
    }
  }

  /** Waits until a scheduled fault has been injected, and clears the interrupt flag. */
  void await() {
    injection.join();
    var _ = Thread.interrupted();
  }

  private void schedule(Kind kind, int delayMicros) {
    Runnable task =
        () -> {
          LockSupport.parkNanos(delayMicros * 1000L);
          new RankEvent(RankEvent.Kind.INJECTED, kind.name()).report();
          inject(kind);
        };
    injection = CompletableFuture.runAsync(task, Thread.ofPlatform().name("fault-injector")::start);
  }

  private void inject(Kind kind) {
    switch (kind) {
      case KILL -> Signal.KILL.sendTo(ProcessHandle.current());
      case STOP -> Signal.STOP.sendTo(ProcessHandle.current());
      case ABORT -> world.join().abort();
      case INTERRUPT -> rankThread.interrupt();
      case PARTITION, RESET -> {} // ChaosRun cuts the network
      case MISMATCH, REFUSAL -> {} // the program makes the wrong call
    }
  }
}
