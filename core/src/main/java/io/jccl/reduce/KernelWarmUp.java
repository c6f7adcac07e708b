package io.jccl.reduce;

import io.jccl.DataType;
import io.jccl.call.ReduceOpKind;
import io.jccl.wait.Threads;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The thread that gets vector kernels compiled before any rank runs them: uncompiled, they are
 * thousands of times slower. It lives only while it has work and some rank is open, and benchmarks
 * wait for it by name.
 */
final class KernelWarmUp {
  static final boolean HAS_MODULE =
      ModuleLayer.boot().findModule("jdk.incubator.vector").isPresent();

  /** Kernels that pack several elements into a lane take the first to be the lowest. */
  static final boolean POSSIBLE = HAS_MODULE && ByteOrder.nativeOrder() == ByteOrder.LITTLE_ENDIAN;

  private static final List<KernelSelector> WAITING = new ArrayList<>();
  private static boolean wanted;
  private static boolean running;
  private static volatile int users;

  private KernelWarmUp() {}

  static synchronized void add(KernelSelector selector) {
    WAITING.add(selector);
    start();
  }

  /** Asks for the thread, which sees to the float32 sum of native memory whether asked or not. */
  static synchronized void start() {
    wanted = true;
    resume();
  }

  /** Counts a rank that has opened. Work that the last one left behind goes on. */
  static synchronized void retain() {
    users = users + 1;
    resume();
  }

  static synchronized void release() {
    users = users - 1;
  }

  /** Whether the thread should leave its work for the next rank that opens. */
  static boolean shouldStop() {
    return users == 0;
  }

  private static synchronized void resume() {
    if (wanted && !running && !shouldStop()) {
      Threads.daemon("jccl-warm-up", KernelWarmUp::run).start();
      running = true;
    }
  }

  private static void run() {
    try {
      KernelSelector.of(KernelSpec.of(DataType.FLOAT32, ReduceOpKind.SUM, 1, 2, 2, 0)).ask();
      for (KernelSelector selector = next(); selector != null; selector = next()) {
        selector.race();
      }
    } catch (RuntimeException | Error e) {
      synchronized (KernelWarmUp.class) {
        running = false;
      }
      throw e;
    }
  }

  /** The pass that is most in demand, so that a job's main reduction waits for no rare one. */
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
    wanted = running;
    return next;
  }
}
