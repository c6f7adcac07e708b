package io.jccl.bench;

import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Stream;

/** Tells when this JVM has finished compiling. */
final class Jit {
  private static final Path THREADS = Path.of("/proc/self/task");

  private Jit() {}

  /** Grows whenever a method has been compiled. */
  static long millisSpent() {
    return ManagementFactory.getCompilationMXBean().getTotalCompilationTime();
  }

  /** Sleeps, which frees a core, while HotSpot compiles or jccl warms its kernels. */
  static void awaitIdle() throws IOException {
    while (isBusy()) {
      LockSupport.parkNanos(Duration.ofMillis(10).toNanos());
    }
  }

  private static boolean isBusy() throws IOException {
    try (Stream<Path> threads = Files.list(THREADS)) {
      return threads.anyMatch(Jit::isCompiling);
    }
  }

  private static boolean isCompiling(Path thread) {
    try {
      // "id (name, cut to 15 characters) state ...", where state R is running or ready to.
      String stat = Files.readString(thread.resolve("stat"));
      return stat.contains("(jccl-warm-up)") || stat.contains(" CompilerThre) R");
    } catch (IOException threadHasEnded) {
      return false;
    }
  }
}
