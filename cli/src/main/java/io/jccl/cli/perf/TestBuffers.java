package io.jccl.cli.perf;

import com.sun.management.OperatingSystemMXBean;
import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.JcclException;
import io.jccl.os.Errors;
import io.jccl.os.HostInfo;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.foreign.Arena;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;

/** One rank's send and receive buffers for one type, each large enough for the largest size. */
record TestBuffers(Buffer send, Buffer recv, Arena arena) implements AutoCloseable {
  private static final double MEGABYTE = 1 << 20;

  /** Returns the number of elements in each buffer. */
  static long capacity(PerfOptions options, PerfType type) {
    return options.maxBytes / type.bytes() + options.unalign;
  }

  static TestBuffers allocate(
      PerfOptions options, PerfType type, BufferKind kind, Communicator comm) {
    long count = capacity(options, type);
    Arena arena = Arena.ofShared();
    try {
      return new TestBuffers(
          kind.allocate(type, count, comm, arena), kind.allocate(type, count, comm, arena), arena);
    } catch (OutOfMemoryError e) {
      throw outOfMemory(
          options, options.ranksPerProcess(), "this JVM may use", Runtime.getRuntime().maxMemory());
    }
  }

  /**
   * Throws if the machine lacks the memory for all its ranks' buffers. This must be checked before
   * allocating, because Linux overcommits memory and then kills the process.
   */
  static void checkHostMemory(PerfOptions options, int ranks) {
    long availableBytes =
        ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class).getTotalMemorySize();
    if (HostInfo.IS_LINUX) {
      availableBytes = Math.min(availableBytes, availableOnLinux());
    }
    if (bytesNeeded(options, ranks) > availableBytes) {
      throw outOfMemory(options, ranks, "this machine has room for", availableBytes);
    }
  }

  /**
   * Returns MemAvailable. The JDK's "free" memory excludes the page cache, which the kernel can
   * reclaim.
   */
  private static long availableOnLinux() {
    try {
      return Files.readAllLines(Path.of("/proc/meminfo")).stream()
          .filter(line -> line.startsWith("MemAvailable:"))
          .mapToLong(line -> 1024 * Long.parseLong(line.replaceAll("\\D", "")))
          .findFirst()
          .orElseThrow();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static double bytesNeeded(PerfOptions options, int ranks) {
    long bufferBytes =
        options.types().stream()
            .mapToLong(type -> capacity(options, type) * type.bytes())
            .max()
            .orElseThrow();
    return 2.0 * ranks * bufferBytes;
  }

  private static JcclException outOfMemory(
      PerfOptions options, int ranks, String limitDescription, long availableBytes) {
    return Errors.system(
        "too little memory: two buffers for each of %d ranks take %.0f MB, and %s %.0f MB; lower -e (--maxbytes), which is %d"
            .formatted(
                ranks,
                bytesNeeded(options, ranks) / MEGABYTE,
                limitDescription,
                availableBytes / MEGABYTE,
                options.maxBytes));
  }

  @Override
  public void close() {
    send.close();
    recv.close();
    arena.close();
  }
}
