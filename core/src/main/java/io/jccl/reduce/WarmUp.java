package io.jccl.reduce;

import io.jccl.DataType;
import io.jccl.call.Op;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The thread that gets vector kernels compiled before any rank runs them: uncompiled, they are
 * thousands of times slower. It lives only while it has work, and benchmarks wait for it by name.
 */
final class WarmUp implements Runnable {
  static final boolean HAS_MODULE =
      ModuleLayer.boot().findModule("jdk.incubator.vector").isPresent();

  /** Kernels that pack several elements into a lane take the first to be the lowest. */
  static final boolean POSSIBLE = HAS_MODULE && ByteOrder.nativeOrder() == ByteOrder.LITTLE_ENDIAN;

  private static final List<Pass> WAITING = new ArrayList<>();
  private static boolean running;

  private WarmUp() {}

  static synchronized void add(Pass pass) {
    WAITING.add(pass);
    start();
  }

  /** Starts the thread, which sees to the float32 sum of native memory whether asked or not. */
  static synchronized void start() {
    if (!running) {
      Thread.ofPlatform()
          .name("jccl-warm-up")
          .daemon()
          .inheritInheritableThreadLocals(false)
          .start(new WarmUp());
      running = true;
    }
  }

  @Override
  public void run() {
    Pass.of(Shape.of(DataType.FLOAT32, Op.SUM, 1, 2, 2, 0)).ask();
    for (Pass pass = next(); pass != null; pass = next()) {
      pass.race();
    }
  }

  /** The pass that is most in demand, so that a job's main reduction waits for no rare one. */
  private static synchronized @Nullable Pass next() {
    Pass next = null;
    for (Pass pass : WAITING) {
      if (next == null || pass.demand() > next.demand()) {
        next = pass;
      }
    }
    WAITING.remove(next);
    running = next != null;
    return next;
  }
}
