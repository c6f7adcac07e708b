package io.jccl.cli.perf;

import java.lang.management.CompilationMXBean;
import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.util.function.Predicate;

/**
 * The untimed calls before a sweep. Until the JVM has compiled the code that a call runs, small
 * sizes read a hundred times too slow, so calls go on until its compilers fall quiet.
 */
public final class JitWarmUp {
  static final Duration LIMIT = Duration.ofSeconds(3);

  /** Larger calls run no other code, and only make a round longer. */
  static final long GREATEST_BYTES = 2 << 20;

  /** Compiling is over when a round of calls adds no more than this to the compilers' time. */
  private static final long QUIET_MILLIS = 40;

  private static final Duration ROUND = Duration.ofMillis(200);
  private static final int MOST_CALLS = 1000;
  private static final String LIBRARY_THREAD = "jccl-warm-up";
  private static final CompilationMXBean JIT = ManagementFactory.getCompilationMXBean();

  private JitWarmUp() {}

  static void run(PerfOptions options, CallLauncher launcher, SizeSweep sweep) {
    options.sizesTimes(2).forEach(bytes -> sweep.loop(bytes, false).rehearse(options.warmUpCalls));
    untilCompiled(
        () -> {
          for (long bytes = Math.min(options.maxBytes, GREATEST_BYTES); bytes > 0; bytes /= 4) {
            sweep.practise(bytes);
          }
        },
        launcher::onAnyRank,
        LIMIT);
  }

  /**
   * Repeats some calls, equally often on all ranks.
   *
   * @param onAnyRank tells every rank whether any of them passed true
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
      compiling = JIT.getTotalCompilationTime() - before > QUIET_MILLIS || libraryIsCompiling();
    } while (onAnyRank.test(compiling && System.nanoTime() - deadline < 0));
  }

  /** How many calls of a size take about a millisecond. */
  static int callsAt(long bytes) {
    return Math.clamp(GREATEST_BYTES / Math.max(bytes, 1), 1, MOST_CALLS);
  }

  private static boolean libraryIsCompiling() {
    return Thread.getAllStackTraces().keySet().stream()
        .anyMatch(thread -> thread.getName().equals(LIBRARY_THREAD));
  }
}
