package io.jccl.cli.doctor;

import com.sun.management.OperatingSystemMXBean;
import io.jccl.JcclException;
import io.jccl.os.Affinity;
import io.jccl.os.HostInfo;
import io.jccl.os.MemoryFile;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;

/**
 * The limits that the kernel, a container and the launcher put on this process.
 *
 * @param cores the number of cores that the process may run on
 * @param quota the number of cores that its CPU quota lets it keep busy
 */
record ResourceLimits(int cores, int quota, long memoryBytes, long openFiles, long lockedBytes) {
  static final long UNLIMITED = Long.MAX_VALUE;

  private static final long MIN_MEMORY_BYTES = 512L << 20;
  private static final long MIN_OPEN_FILES = 1024;

  /** An RDMA link locks a few megabytes, and each buffer that it sends zero-copy is locked too. */
  private static final long MIN_LOCKED_BYTES = 1L << 30;

  /**
   * Reads this process's limits. The JVM's values for processors and memory already reflect a
   * container's limits.
   */
  static ResourceLimits current() {
    int quota = Runtime.getRuntime().availableProcessors();
    return new ResourceLimits(
        Math.max(quota, Affinity.get().cardinality()),
        quota,
        ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class).getTotalMemorySize(),
        softLimit("Max open files"),
        softLimit("Max locked memory"));
  }

  private static long softLimit(String name) {
    try (Stream<String> lines = Files.lines(Path.of("/proc/self/limits"))) {
      return lines
          .filter(line -> line.startsWith(name))
          .map(line -> line.substring(name.length()).strip().split(" ", 2)[0])
          .filter(limit -> !limit.equals("unlimited"))
          .mapToLong(Long::parseLong)
          .findFirst()
          .orElse(UNLIMITED);
    } catch (IOException notLinux) {
      return UNLIMITED;
    }
  }

  List<Check> checks(boolean usesRdma) {
    return List.of(checkCores(), checkMemory(), checkFiles(), checkLocking(usesRdma));
  }

  private Check checkCores() {
    if (quota < cores) {
      return Check.info(
          "cores",
          "a CPU quota allows %d of %d cores; with more ranks than that, all ranks pause whenever the quota is used up"
              .formatted(quota, cores));
    }
    return cores > 1
        ? Check.ok("cores", cores + " cores")
        : Check.info(
            "cores",
            "1 core, which a rank shares with Java's compiler and garbage collector; if the machine"
                + " has more, use mpirun --bind-to none or srun --cpus-per-task");
  }

  private Check checkMemory() {
    String text = formatSize(memoryBytes) + " of memory";
    return memoryBytes >= MIN_MEMORY_BYTES
        ? Check.ok("memory", text)
        : Check.warning(
            "memory",
            "only " + text + " for all heaps and shared buffers",
            "raise the limit: docker run --memory, srun --mem, or the pod's limits.memory");
  }

  private Check checkFiles() {
    return openFiles >= MIN_OPEN_FILES
        ? Check.ok("open-files", openFiles == UNLIMITED ? "no limit" : "up to " + openFiles)
        : Check.warning(
            "open-files",
            "only " + openFiles + " files may be open, and each peer takes several",
            "ulimit -n 65536, or docker run --ulimit nofile=65536");
  }

  private Check checkLocking(boolean usesRdma) {
    String text =
        lockedBytes == UNLIMITED ? "no limit" : formatSize(lockedBytes) + " may be locked";
    if (lockedBytes >= MIN_LOCKED_BYTES) {
      return Check.ok("memory-lock", text);
    }
    return !usesRdma
        ? Check.ok("memory-lock", text + ", which only matters to RDMA")
        : Check.warning(
            "memory-lock",
            "only " + text + ", and RDMA locks all memory that it uses",
            "ulimit -l unlimited, docker run --ulimit memlock=-1, or LimitMEMLOCK=infinity in the"
                + " launcher's systemd unit");
  }

  /** Checks that shared memory can be created and mapped in the way that a rank does it. */
  static Check sharedMemory() {
    if (!HostInfo.IS_LINUX) {
      return Check.info(
          "shared-memory", "this system is not Linux, so processes communicate over TCP");
    }
    try (MemoryFile file = MemoryFile.create(1 << 20);
        Arena arena = Arena.ofConfined()) {
      file.map(arena, true).fill((byte) 1);
      return Check.ok("shared-memory", "memfd works, so the size of /dev/shm does not matter");
    } catch (JcclException e) {
      return Check.error(
          "shared-memory",
          e,
          "allow memfd_create in the container's seccomp profile, and raise ulimit -f and -v");
    }
  }

  private static String formatSize(long bytes) {
    return bytes >= 10L << 30
        ? (bytes >> 30) + " GB"
        : bytes >= 1 << 20 ? (bytes >> 20) + " MB" : (bytes >> 10) + " KB";
  }
}
