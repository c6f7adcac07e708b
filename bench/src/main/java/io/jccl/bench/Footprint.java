package io.jccl.bench;

import io.jccl.Communicator;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryMXBean;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Scanner;
import javax.management.JMException;
import javax.management.ObjectName;

/**
 * One rank that prints how many megabytes a communicator holds after each collective has moved
 * plain buffers of the given size. Needs {@code -XX:NativeMemoryTracking=summary}.
 */
final class Footprint {
  private static final double MEGABYTE = 1 << 20;

  private Footprint() {}

  /**
   * Bytes in use.
   *
   * @param heap live objects
   * @param code classes and compiled code, this program's and the JDK's too
   * @param segments native memory from arenas
   * @param shared resident shared memory, peers' too where this rank has read it
   */
  private record Use(long heap, long code, long segments, long shared) {
    static Use now() throws IOException, JMException {
      MemoryMXBean memory = ManagementFactory.getMemoryMXBean();
      memory.gc();
      return new Use(
          memory.getHeapMemoryUsage().getUsed(),
          memory.getNonHeapMemoryUsage().getUsed(),
          number(nativeMemorySummary(), "Other \\(reserved=(\\d+)"),
          number(Files.readString(Path.of("/proc/self/status")), "RssShmem:\\s+(\\d+) kB") << 10);
    }
  }

  static void main(String[] args) throws IOException, JMException {
    Use before = Use.now();
    try (Communicator comm = Communicator.fromEnvironment()) {
      for (Collective collective : Collective.values()) {
        Workload workload = Workload.float32Sum(collective, Memory.PLAIN);
        try (Trial trial = new Trial(comm, workload, Long.parseLong(args[0]))) {
          trial.run(2);
          trial.check();
        }
      }
      Jit.awaitIdle();
      Use after = Use.now();
      Report.line("heap", Report.worst(comm, (after.heap - before.heap) / MEGABYTE));
      Report.line("code", Report.worst(comm, (after.code - before.code) / MEGABYTE));
      Report.line("native", Report.worst(comm, (after.segments - before.segments) / MEGABYTE));
      Report.line("shared", Report.worst(comm, (after.shared - before.shared) / MEGABYTE));
    }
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
