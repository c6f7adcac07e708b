package io.jccl.cli.perf;

import io.jccl.wait.WarmUp;
import java.lang.management.CompilationMXBean;
import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.util.function.Predicate;

/**
 * Makes the untimed calls before a sweep. Until the JIT has compiled a call's code, small sizes
 * measure about a hundred times too slow, so the calls continue until the JIT is idle.
 */
public final class JitWarmUp {
  static final Duration TIME_LIMIT = Duration.ofSeconds(6);

  /**
   * The largest size to warm up. Larger calls run the same code, and would only make a round
   * longer.
   */
  static final long MAX_BYTES = 2 << 20;

  /**
   * The JIT counts as idle when a round of calls adds at most this much to the total compilation
   * time.
   */
  private static final long IDLE_THRESHOLD_MILLIS = 40;

  private static final Duration ROUND = Duration.ofMillis(200);
  private static final int MAX_CALLS = 1000;
  private static final CompilationMXBean JIT = ManagementFactory.getCompilationMXBean();

  private JitWarmUp() {}

  static void run(PerfOptions options, CallLauncher launcher, SizeSweep sweep) {
    options
        .geometricSizes(2)
        .forEach(bytes -> sweep.loop(bytes, false).warmUp(options.warmUpCalls));
    untilCompiled(
        () -> {
          for (long bytes = Math.min(options.maxBytes, MAX_BYTES); bytes > 0; bytes /= 4) {
            sweep.warmUp(bytes);
          }
        },
        launcher::onAnyRank,
        TIME_LIMIT);
  }

  /**
   * Repeats {@code calls} until the JIT is idle on all ranks or {@code limit} has passed. All ranks
   * make the same number of repetitions.
   *
   * @param onAnyRank a collective that returns whether any rank passed true
   */
  public static void untilCompiled(Runnable calls, Predicate<Boolean> onAnyRank, Duration limit) {
    long deadline = System.nanoTime() + limit.toNanos();
    boolean compiling;
    do {
      long before = JIT.getTotalCompilationTime();
      long end = System.nanoTime() + ROUND.toNanos();
      do {
        calls.run();
      } while (onAnyRank.test(System.nanoTime() - end < 0));
      compiling =
          JIT.getTotalCompilationTime() - before > IDLE_THRESHOLD_MILLIS || WarmUp.isAnyRunning();
    } while (onAnyRank.test(compiling && System.nanoTime() - deadline < 0));
  }

  /** Returns how many calls of this size take about a millisecond. */
  static int callsPerMillisecond(long bytes) {
    return Math.clamp(MAX_BYTES / Math.max(bytes, 1), 1, MAX_CALLS);
  }
}
