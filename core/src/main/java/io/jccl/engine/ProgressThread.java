package io.jccl.engine;

import io.jccl.health.FailureDetector;
import io.jccl.wait.Polling;
import io.jccl.wait.Threads;
import io.jccl.wait.WakeupSignal;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;

/**
 * Decides which thread drives a rank. A blocking call always runs on its caller's thread, which may
 * be the only one that can touch its buffers, and moves background work along with it. In between,
 * a background thread drives what was submitted. Only the rank's one user calls these methods.
 */
final class ProgressThread {
  private final ProgressEngine progressEngine;
  private final FailureDetector health;
  private final WakeupSignal wakeup;
  private final int rank;
  private final ReentrantLock wheel = new ReentrantLock();
  private final Queue<CallBatch> submitted = new ConcurrentLinkedQueue<>();
  private @Nullable Thread background;
  private volatile boolean callerWaits;
  private volatile boolean stopping;

  ProgressThread(
      ProgressEngine progressEngine, FailureDetector health, WakeupSignal wakeup, int rank) {
    this.health = health;
    this.progressEngine = progressEngine;
    this.wakeup = wakeup;
    this.rank = rank;
  }

  /** Returns when the batch has ended, well or not. */
  void run(CallBatch batch) {
    if (background == null) {
      progressEngine.finish(batch);
      return;
    }
    takeWheel();
    boolean workRemains = true;
    try {
      admitSubmitted();
      if (!progressEngine.endIfFailed(batch)) {
        progressEngine.finish(batch);
      }
      workRemains = !progressEngine.isIdle();
    } finally {
      wheel.unlock();
      if (workRemains) {
        LockSupport.unpark(background);
      }
    }
  }

  /** Starts the background thread, unless it runs. */
  void hire() {
    if (background == null) {
      Thread thread = Threads.daemon("jccl-progress-" + rank, this::serve);
      thread.start();
      background = thread;
    }
  }

  void submit(CallBatch batch) {
    submitted.add(batch);
    summon();
    LockSupport.unpark(background);
  }

  /** Finishes the background work on this thread, and ends the background thread. */
  void close() {
    if (background == null) {
      return;
    }
    stopping = true;
    summon();
    LockSupport.unpark(background);
    Threads.join(background);
    admitSubmitted();
    while (!progressEngine.isIdle()) {
      progressEngine.step(ProgressEngine.NEVER);
    }
  }

  private void takeWheel() {
    if (!wheel.tryLock()) {
      callerWaits = true;
      summon();
      // The background thread lets go within one poll, and queueing for the lock would allocate.
      for (long start = System.nanoTime(); !wheel.tryLock(); Polling.pause(start)) {
        health.markSeen(); // after a failure, that thread may be waiting behind a held stream
      }
      callerWaits = false;
    }
  }

  private void summon() {
    WakeupSignal.fence();
    wakeup.ring();
  }

  private void admitSubmitted() {
    for (CallBatch batch; (batch = submitted.poll()) != null; ) {
      progressEngine.add(batch);
    }
  }

  private void serve() {
    BooleanSupplier summoned = () -> callerWaits || stopping || !submitted.isEmpty();
    while (!stopping) {
      if (!callerWaits && wheel.tryLock()) {
        try {
          admitSubmitted();
          while (!progressEngine.isIdle() && !callerWaits && !stopping) {
            progressEngine.step(summoned);
            admitSubmitted();
          }
        } finally {
          wheel.unlock();
        }
      }
      LockSupport.park(this); // whoever leaves work behind unparks this thread afterwards
      Thread.interrupted(); // nobody's call is waiting here, and a set flag would stop the parking
    }
  }
}
