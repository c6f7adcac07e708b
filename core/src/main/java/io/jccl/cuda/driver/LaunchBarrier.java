package io.jccl.cuda.driver;

import io.jccl.wait.Polling;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Predicate;

/**
 * Keeps jccl's kernels off all GPUs during a driver call that waits for every kernel. Such a call
 * also blocks launches, so it must not overlap a kernel that waits for a peer's launch.
 *
 * <p>A rank reports itself active before it launches, and a launch then checks the barrier. The
 * barrier closes before it checks the ranks. So at least one of the two sees the other.
 */
public final class LaunchBarrier {
  /** What a rank's kernels are doing. */
  public interface RankActivity {
    boolean isOn(GpuContext gpu);

    /** Whether a call is between its enqueueing and its kernel's end, or a replay has not ended. */
    boolean hasKernel();

    /** Whether a graph exists, whose replay could start at any time. */
    boolean hasGraph();
  }

  private static final Set<RankActivity> RANKS = ConcurrentHashMap.newKeySet();
  private static volatile boolean isClosed;

  private LaunchBarrier() {}

  public static void addRank(RankActivity rank) {
    RANKS.add(rank);
  }

  public static synchronized void removeRank(RankActivity rank) {
    RANKS.remove(rank);
  }

  /** Runs work while launches wait. Does nothing if a rank has a kernel or a graph. */
  static void runIfIdle(Runnable work) {
    runUnlessAnyRank(rank -> rank.hasKernel() || rank.hasGraph(), work);
  }

  /**
   * Like {@link #runIfIdle}, for work that cannot wait until all graphs are gone. A replay that
   * starts at that moment is safe unless it depends on a later launch of this process.
   */
  static void runIfNoKernel(Runnable work) {
    runUnlessAnyRank(RankActivity::hasKernel, work);
  }

  /** Like {@link #runIfNoKernel}, for work that waits for one GPU. Returns whether it has run. */
  static boolean runIfNoKernelOn(GpuContext gpu, Runnable work) {
    return runUnlessAnyRank(rank -> rank.isOn(gpu) && rank.hasKernel(), work);
  }

  private static synchronized boolean runUnlessAnyRank(
      Predicate<RankActivity> isActive, Runnable work) {
    if (RANKS.stream().anyMatch(isActive)) {
      return false; // This first check spares a busy rank's launches the wait.
    }
    isClosed = true;
    try {
      boolean isIdle = RANKS.stream().noneMatch(isActive);
      if (isIdle) {
        work.run();
      }
      return isIdle;
    } finally {
      isClosed = false;
    }
  }

  static void awaitOpen() {
    if (isClosed) {
      Polling.until(() -> !isClosed);
    }
  }
}
