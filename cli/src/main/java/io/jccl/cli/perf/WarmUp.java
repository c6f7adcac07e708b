package io.jccl.cli.perf;

import java.lang.management.CompilationMXBean;
import java.lang.management.ManagementFactory;
import java.time.Duration;

/**
 * The untimed calls before a sweep. Until the JVM has compiled the code that a call runs, small
 * sizes read a hundred times too slow, so calls go on until its compilers fall quiet.
 */
final class WarmUp {
  static final Duration LIMIT = Duration.ofSeconds(3);

  /** Larger calls run no other code, and only make a round longer. */
  static final long GREATEST_BYTES = 2 << 20;

  /** Compiling is over when a round of calls adds no more than this to the compilers' time. */
  private static final long QUIET_MILLIS = 40;

  private static final Duration ROUND = Duration.ofMillis(200);
  private static final int MOST_CALLS = 1000;
  private static final String LIBRARY_THREAD = "jccl-warm-up";
  private static final CompilationMXBean JIT = ManagementFactory.getCompilationMXBean();

  private WarmUp() {}

  static void run(Options options, Lane lane, Sweep sweep) {
    options.sizesTimes(2).forEach(bytes -> sweep.loop(bytes, false).rehearse(options.warmUpCalls));
    long deadline = System.nanoTime() + LIMIT.toNanos();
    boolean compiling;
    do {
      long before = JIT.getTotalCompilationTime();
      round(Math.min(options.maxBytes, GREATEST_BYTES), lane, sweep);
      compiling = JIT.getTotalCompilationTime() - before > QUIET_MILLIS || libraryIsCompiling();
    } while (lane.onAnyRank(compiling && System.nanoTime() - deadline < 0));
  }

  /** How many calls of a size take about a millisecond. */
  static int callsAt(long bytes) {
    return Math.clamp(GREATEST_BYTES / Math.max(bytes, 1), 1, MOST_CALLS);
  }

  private static void round(long greatestBytes, Lane lane, Sweep sweep) {
    long end = System.nanoTime() + ROUND.toNanos();
    do {
      for (long bytes = greatestBytes; bytes > 0; bytes /= 4) {
        sweep.practise(bytes);
      }
    } while (lane.onAnyRank(System.nanoTime() - end < 0));
  }

  private static boolean libraryIsCompiling() {
    return Thread.getAllStackTraces().keySet().stream()
        .anyMatch(thread -> thread.getName().equals(LIBRARY_THREAD));
  }
}
