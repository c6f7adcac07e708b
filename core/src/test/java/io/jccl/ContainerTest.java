package io.jccl;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIOException;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.jccl.os.HostInfo;
import io.jccl.testing.ProcessRanks;
import io.jccl.testing.ThreadRanks;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;

/**
 * Checks that shared memory works in a container. It needs no space in /dev/shm and no permission
 * to access a peer's process, and it has no file name that could be left behind.
 */
@EnabledOnOs(OS.LINUX)
class ContainerTest {
  /** Runs a command in its own user and mount namespaces, where /dev/shm holds one page. */
  private static final List<String> CONTAINER_PREFIX =
      List.of(
          "unshare",
          "--map-root-user",
          "--mount",
          "sh",
          "-c",
          "mount -t tmpfs -o size=4k none /dev/shm && exec \"$@\"",
          "sh");

  private static final int RANKS_PER_PROCESS = 4;

  /** The buffers of the eight ranks together exceed the 64 MB of Docker's default /dev/shm. */
  private static final int BUFFER_BYTES = 10 << 20;

  @Test
  void sharedMemoryIsAnonymousAndNotLimitedByDevShm() throws Exception {
    Process probe =
        new ProcessBuilder(Stream.concat(CONTAINER_PREFIX.stream(), Stream.of("true")).toList())
            .start();
    assumeTrue(probe.waitFor() == 0, "this user may not make namespaces");
    try (ProcessRanks job =
        ProcessRanks.start(2, ContainerTest.class, "runInContainer", _ -> CONTAINER_PREFIX)) {
      job.awaitSuccess(0);
      job.awaitSuccess(1);
    }
  }

  static void runInContainer(Communicator processes) {
    long[] pids = new long[2];
    processes.allGather(Buffer.of(new long[] {HostInfo.PID}), Buffer.of(pids));
    // Linux applies the same permission check to this file as to process_vm_readv.
    Path peerMemoryFile = Path.of("/proc/" + pids[1 - processes.rank()] + "/mem");
    assertThatIOException().isThrownBy(() -> Files.newInputStream(peerMemoryFile).close());

    UniqueId id = ThreadRanks.sharedId(processes, 0);
    ThreadRanks.runThreads(
        RANKS_PER_PROCESS,
        thread -> {
          int rank = RANKS_PER_PROCESS * processes.rank() + thread;
          try (Communicator comm = Communicator.initRank(2 * RANKS_PER_PROCESS, id, rank)) {
            checkZeroCopyAndStagedSums(comm);
            assertSharedMemoryIsAnonymous();
          }
        });
  }

  private static void checkZeroCopyAndStagedSums(Communicator comm) {
    Buffer zeroCopy = comm.allocate(DataType.INT8, BUFFER_BYTES);
    zeroCopy.segment().fill((byte) 1);
    comm.allReduce(zeroCopy, zeroCopy, ReduceOp.SUM);
    assertThat(zeroCopy.segment().get(JAVA_BYTE, BUFFER_BYTES - 1)).isEqualTo((byte) comm.size());

    int[] staged = new int[100_000];
    Arrays.fill(staged, 1);
    comm.allReduce(Buffer.of(staged), Buffer.of(staged), ReduceOp.SUM);
    assertThat(Arrays.stream(staged).distinct()).containsExactly(comm.size());
  }

  /** All shared memory must be memfd, which Linux frees even if its last user is killed. */
  private static void assertSharedMemoryIsAnonymous() throws IOException {
    assertThat(Files.readAllLines(Path.of("/proc/self/maps")))
        .filteredOn(mapping -> mapping.contains(" rw-s ") && !mapping.contains("hsperfdata"))
        .isNotEmpty()
        .allMatch(mapping -> mapping.endsWith("/memfd:jccl (deleted)"));
    assertThat(Path.of("/dev/shm")).isEmptyDirectory();
  }
}
