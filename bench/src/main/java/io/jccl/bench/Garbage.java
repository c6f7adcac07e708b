package io.jccl.bench;

import com.sun.management.ThreadMXBean;
import java.lang.management.ManagementFactory;

/** Counts what this thread allocates. */
final class Garbage {
  private static final ThreadMXBean THREADS =
      ManagementFactory.getPlatformMXBean(ThreadMXBean.class);

  private Garbage() {}

  /** The bytes of the worst run: a call that allocates now and then does allocate. */
  static long mostOf(int runs, Runnable work) {
    long most = 0;
    for (int run = 0; run < runs; run++) {
      long before = THREADS.getCurrentThreadAllocatedBytes();
      work.run();
      most = Math.max(most, THREADS.getCurrentThreadAllocatedBytes() - before);
    }
    return most;
  }
}
