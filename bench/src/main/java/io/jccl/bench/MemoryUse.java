package io.jccl.bench;

import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryMXBean;
import java.lang.management.MemoryType;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Scanner;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.LockSupport;
import java.util.function.LongBinaryOperator;
import java.util.function.Supplier;
import javax.management.JMException;
import javax.management.ObjectName;

/**
 * Bytes that this process uses. Needs {@code -XX:NativeMemoryTracking=summary}.
 *
 * @param heap live objects
 * @param code classes and compiled code, this program's and the JDK's too
 * @param segments native memory from arenas
 * @param shared resident shared memory, peers' too where this rank has read it
 */
record MemoryUse(long heap, long code, long segments, long shared) {
  static final double MEGABYTE = 1 << 20;

  /** A look stops all threads for 40 ms, and with them the peers that wait for this rank. */
  private static final Duration BETWEEN_LOOKS = Duration.ofMillis(200);

  static MemoryUse now() {
    MemoryMXBean memory = ManagementFactory.getMemoryMXBean();
    memory.gc();
    // What the collector left, since other threads may have made new garbage by now.
    long heap =
        ManagementFactory.getMemoryPoolMXBeans().stream()
            .filter(pool -> pool.getType() == MemoryType.HEAP)
            .mapToLong(pool -> pool.getCollectionUsage().getUsed())
            .sum();
    try {
      return new MemoryUse(
          heap,
          memory.getNonHeapMemoryUsage().getUsed(),
          number(nativeMemorySummary(), "Other \\(reserved=(\\d+)"),
          number(Files.readString(Path.of("/proc/self/status")), "RssShmem:\\s+(\\d+) kB") << 10);
    } catch (IOException | JMException e) {
      throw new IllegalStateException(e);
    }
  }

  /** The most of each kind that another thread sees while the work runs, and just after it. */
  static MemoryUse peakDuring(Runnable work, Supplier<MemoryUse> look) {
    AtomicBoolean done = new AtomicBoolean();
    CompletableFuture<MemoryUse> seen =
        CompletableFuture.supplyAsync(
            () -> {
              MemoryUse peak = look.get();
              while (!done.get()) {
                LockSupport.parkNanos(BETWEEN_LOOKS.toNanos());
                peak = peak.max(look.get());
              }
              return peak;
            },
            Thread.ofPlatform().daemon()::start);
    try {
      work.run();
    } finally {
      done.set(true);
    }
    return seen.join().max(look.get());
  }

  MemoryUse max(MemoryUse other) {
    return combine(other, Math::max);
  }

  MemoryUse minus(MemoryUse other) {
    return combine(other, Math::subtractExact);
  }

  private MemoryUse combine(MemoryUse other, LongBinaryOperator op) {
    return new MemoryUse(
        op.applyAsLong(heap, other.heap),
        op.applyAsLong(code, other.code),
        op.applyAsLong(segments, other.segments),
        op.applyAsLong(shared, other.shared));
  }

  private static String nativeMemorySummary() throws JMException {
    return (String)
        ManagementFactory.getPlatformMBeanServer()
            .invoke(
                new ObjectName("com.sun.management:type=DiagnosticCommand"),
                "vmNativeMemory",
                new Object[] {new String[] {"summary", "scale=1"}},
                new String[] {String[].class.getName()});
  }

  private static long number(String text, String regex) {
    Scanner scanner = new Scanner(text);
    return Long.parseLong(scanner.findAll(regex).findFirst().orElseThrow().group(1));
  }
}
