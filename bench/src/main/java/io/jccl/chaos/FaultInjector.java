package io.jccl.chaos;

import io.jccl.Communicator;
import io.jccl.chaos.Fault.Kind;
import io.jccl.chaos.Fault.Moment;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;

/**
 * Injects the faults that the plan has for one rank. It runs in the victim's own process, so that
 * it can hit a phase that lasts only microseconds.
 */
final class FaultInjector {
  private final RunPlan plan;
  private final int rank;
  private final Thread player = Thread.currentThread();
  private final CompletableFuture<Communicator> world = new CompletableFuture<>();
  private CompletableFuture<?> blow = CompletableFuture.completedFuture(null);

  FaultInjector(RunPlan plan, int rank) {
    this.plan = plan;
    this.rank = rank;
  }

  /** Sets the communicator that an ABORT fault aborts. */
  void aimAt(Communicator comm) {
    world.complete(comm);
  }

  /** Schedules the fault, if this rank is the victim and this is the planned phase and step. */
  void reach(Moment moment, int step) {
    Fault fault = plan.fault();
    if (fault.victim() == rank && fault.comesAt(moment, step)) {
      light(fault.kind(), fault.delayMicros());
    }
  }

  void reachShrink() {
    if (plan.sequel() instanceof RunPlan.Sequel.Death(int victim, int micros) && victim == rank) {
      light(Kind.KILL, micros);
    }
  }

  /** Waits until a scheduled fault has been injected, and clears the interrupt flag. */
  void await() {
    blow.join();
    var _ = Thread.interrupted();
  }

  private void light(Kind kind, int delayMicros) {
    Runnable fuse =
        () -> {
          LockSupport.parkNanos(delayMicros * 1000L);
          new RankEvent(RankEvent.Kind.STRUCK, kind.name()).report();
          strike(kind);
        };
    blow = CompletableFuture.runAsync(fuse, Thread.ofPlatform().name("fault-injector")::start);
  }

  private void strike(Kind kind) {
    switch (kind) {
      case KILL -> Signal.KILL.sendTo(ProcessHandle.current());
      case STOP -> Signal.STOP.sendTo(ProcessHandle.current());
      case ABORT -> world.join().abort();
      case INTERRUPT -> player.interrupt();
      case PARTITION, RESET -> {} // ChaosRun cuts the network
      case MISMATCH, REFUSAL -> {} // the program makes the wrong call
    }
  }
}
