package io.jccl.cli.perf;

import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.time.Duration;

/**
 * Makes untimed calls just before a timed loop, until every rank has a core to itself. Printing a
 * row or compiling a method often leaves two ranks on one core, and Linux takes longer to migrate
 * one of them than a small size takes to measure. On 2 cores, 8 bytes would then measure 3.5 µs
 * instead of 0.4 µs.
 */
final class CoreSettling {
  private static final Duration TIME_LIMIT = Duration.ofMillis(100);
  private static final double MIN_CPU_UTILIZATION = 0.9;
  private static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();

  private CoreSettling() {}

  static void await(CallLauncher launcher, TimedLoop loop, int callsPerCheck) {
    boolean enoughCores =
        !launcher.isOnGpu() && launcher.ranks() <= Runtime.getRuntime().availableProcessors();
    long deadline = System.nanoTime() + TIME_LIMIT.toNanos();
    boolean unsettled;
    do {
      long start = System.nanoTime();
      long cpuNanos = THREADS.getCurrentThreadCpuTime();
      loop.repeatFirst(callsPerCheck);
      cpuNanos = THREADS.getCurrentThreadCpuTime() - cpuNanos;
      long end = System.nanoTime();
      unsettled =
          enoughCores && cpuNanos < MIN_CPU_UTILIZATION * (end - start) && end - deadline < 0;
    } while (launcher.onAnyRank(unsettled));
  }
}
