package io.jccl.reduce;

import io.jccl.DataType;
import io.jccl.call.ReduceOpKind;
import io.jccl.wait.Threads;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Runs the thread that gets vector kernels compiled before any rank uses them, since they are
 * thousands of times slower uncompiled. The thread lives only while it has work and some rank is
 * open. Benchmarks find it by its name and wait for it.
 */
final class KernelWarmUp {
  static final boolean HAS_MODULE =
      ModuleLayer.boot().findModule("jdk.incubator.vector").isPresent();

  /**
   * Whether vector kernels can be used. Those that pack several elements into a lane need
   * little-endian order.
   */
  static final boolean IS_SUPPORTED =
      HAS_MODULE && ByteOrder.nativeOrder() == ByteOrder.LITTLE_ENDIAN;

  private static final List<KernelSelector> WAITING = new ArrayList<>();
  private static boolean requested;
  private static boolean running;
  private static volatile int openRanks;

  private KernelWarmUp() {}

  static synchronized void add(KernelSelector selector) {
    WAITING.add(selector);
    start();
  }

  /** Requests the thread, which always warms up at least the float32 sum on native memory. */
  static synchronized void start() {
    requested = true;
    resume();
  }

  /** Counts a rank that has opened, and resumes any work that stopped when the last rank closed. */
  static synchronized void retain() {
    openRanks = openRanks + 1;
    resume();
  }

  static synchronized void release() {
    openRanks = openRanks - 1;
  }

  /** Whether no rank is open, so that the thread should leave its work until one is. */
  static boolean shouldStop() {
    return openRanks == 0;
  }

  private static synchronized void resume() {
    if (requested && !running && !shouldStop()) {
      Threads.daemon("jccl-warm-up", KernelWarmUp::run).start();
      running = true;
    }
  }

  private static void run() {
    try {
      KernelSelector.of(KernelSpec.of(DataType.FLOAT32, ReduceOpKind.SUM, 1, 2, 2, 0))
          .requestWarmUp();
      for (KernelSelector selector = next(); selector != null; selector = next()) {
        selector.warmUp();
      }
    } catch (RuntimeException | Error e) {
      synchronized (KernelWarmUp.class) {
        running = false;
      }
      throw e;
    }
  }

  /**
   * Takes the selector with the highest demand, so that a job's main reduction does not wait for a
   * rare one. Returns null when the thread should end.
   */
  private static synchronized @Nullable KernelSelector next() {
    if (shouldStop()) {
      running = false;
      return null;
    }
    KernelSelector next = null;
    for (KernelSelector selector : WAITING) {
      if (next == null || selector.demand() > next.demand()) {
        next = selector;
      }
    }
    WAITING.remove(next);
    running = next != null;
    requested = running;
    return next;
  }
}
