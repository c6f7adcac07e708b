package io.jccl.chaos;

import io.jccl.Communicator;
import io.jccl.chaos.Fault.Kind;
import io.jccl.chaos.Fault.Moment;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;

/**
 * Deals a rank the blows that the plan has for it. It sits in the victim's own process, from where
 * it can hit a moment that lasts microseconds.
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

  /** Names the communicator to abort. */
  void aimAt(Communicator comm) {
    world.complete(comm);
  }

  /** Lights the fuse, if this is the victim and its moment. */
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

  /** Waits until a fuse that was lit has burnt down, and forgets an interrupt. */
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
    blow = CompletableFuture.runAsync(fuse, Thread.ofPlatform().name("saboteur")::start);
  }

  private void strike(Kind kind) {
    switch (kind) {
      case KILL -> Signal.KILL.sendTo(ProcessHandle.current());
      case STOP -> Signal.STOP.sendTo(ProcessHandle.current());
      case ABORT -> world.join().abort();
      case INTERRUPT -> player.interrupt();
      case PARTITION, RESET -> {} // the run cuts the wire
      case MISMATCH, REFUSAL -> {} // the program makes the wrong call
    }
  }
}
