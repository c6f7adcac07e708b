package io.jccl.host.direct;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.DataType;
import io.jccl.JcclException;
import io.jccl.Work;
import io.jccl.call.CallKind;
import io.jccl.call.ReduceOpKind;
import io.jccl.os.HostInfo;
import io.jccl.testing.CollectiveCase;
import io.jccl.testing.Commands;
import io.jccl.testing.Gcc;
import io.jccl.testing.MemoryKind;
import io.jccl.testing.ProcessRanks;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

/** Checks that processes get the same results whether or not the kernel copies between them. */
@EnabledOnOs(OS.LINUX)
class CrossMemoryAttachTest {
  private static final String FALLBACK_MESSAGE = "with process_vm_readv; using staging buffers";
  private static final List<String> UNRESTRICTED = List.of();

  /**
   * A program that runs a command under a seccomp filter, which answers {@code process_vm_readv}
   * with {@code VERDICT}.
   */
  private static final String SECCOMP_WRAPPER =
      """
      #include <errno.h>
      #include <linux/filter.h>
      #include <linux/seccomp.h>
      #include <stddef.h>
      #include <sys/prctl.h>
      #include <sys/syscall.h>
      #include <unistd.h>

      int main(int count, char **words) {
        struct sock_filter steps[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
            BPF_STMT(BPF_RET | BPF_K, VERDICT),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
        struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
        return count < 2 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
               prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) || execvp(words[1], words + 1);
      }
      """;

  @TempDir Path folder;

  @Test
  void usesCrossMemoryAttachWherePermitted() throws Exception {
    Path yama = Path.of("/proc/sys/kernel/yama/ptrace_scope");
    assumeTrue(
        !Files.exists(yama) || Files.readAllLines(yama).equals(List.of("0")), "Yama forbids it");
    assertThat(countFallbacks("nativeMemory", List.of(UNRESTRICTED, UNRESTRICTED, UNRESTRICTED)))
        .containsExactly(0L, 0L, 0L);
  }

  @Test
  void aDeniedReadIsLoggedOnce() throws Exception {
    List<String> refused = List.of(seccompWrapper("SECCOMP_RET_ERRNO|EPERM"));
    assertThat(countFallbacks("nativeMemory", List.of(UNRESTRICTED, refused, UNRESTRICTED)).get(1))
        .isEqualTo(1);
  }

  @Test
  void aRankWithP2pDisabledNeverMakesTheSystemCall() throws Exception {
    List<String> p2pDisabled =
        List.of("NCCL_P2P_DISABLE=1", seccompWrapper("SECCOMP_RET_KILL_PROCESS"));
    assertThat(countFallbacks("nativeMemory", List.of(UNRESTRICTED, p2pDisabled)))
        .containsExactly(0L, 1L);
  }

  @Test
  void aReadIntoAnArrayRepeatsTheCallWithStaging() throws Exception {
    assertThat(countFallbacks("arraysOnRankOne", List.of(UNRESTRICTED, UNRESTRICTED)))
        .containsExactly(0L, 1L);
  }

  @Test
  void ranksInSeparatePidNamespacesUseStaging() throws Exception {
    List<String> ownPidNamespace = List.of("unshare", "--map-root-user", "--pid", "--kill-child");
    Process probe =
        new ProcessBuilder(Stream.concat(ownPidNamespace.stream(), Stream.of("true")).toList())
            .start();
    assumeTrue(probe.waitFor() == 0, "this user may not make namespaces");
    assertThat(countFallbacks("nativeMemory", List.of(ownPidNamespace, ownPidNamespace)))
        .containsExactly(1L, 1L);
  }

  @Test
  void anArenaClosedWhileExposedFailsBothRanks() throws Exception {
    ProcessRanks.run(2, CrossMemoryAttachTest.class, "closeWhileExposed");
  }

  static void nativeMemory(Communicator comm) {
    checkAllSizes(comm, MemoryKind.CONFINED);
    checkAllSizes(comm, comm.rank() == 0 ? MemoryKind.UNALIGNED : MemoryKind.ALLOCATED);
    int twoRounds = (2 << 20) + 1;
    new CollectiveCase(
            CallKind.ALL_TO_ALL,
            DataType.INT64,
            ReduceOpKind.SUM,
            twoRounds,
            0,
            false,
            MemoryKind.CONFINED,
            1)
        .check(comm);
  }

  static void arraysOnRankOne(Communicator comm) {
    MemoryKind memory = comm.rank() == 0 ? MemoryKind.CONFINED : MemoryKind.ARRAY;
    new CollectiveCase(
            CallKind.ALL_TO_ALL, DataType.INT8, ReduceOpKind.SUM, 700_001, 0, false, memory, 1)
        .check(comm);
    checkAllSizes(comm, memory);
  }

  private static void checkAllSizes(Communicator comm, MemoryKind memory) {
    for (CallKind kind : List.of(CallKind.ALL_GATHER, CallKind.ALL_TO_ALL)) {
      for (int bytes : new int[] {700_001, 128 << 10, (128 << 10) - 1}) {
        for (boolean inPlace : List.of(true, false)) {
          new CollectiveCase(
                  kind, DataType.INT8, ReduceOpKind.SUM, bytes, 0, inPlace, memory, bytes)
              .check(comm);
        }
      }
    }
  }

  /**
   * Rank 1 posts its header and is stopped. Rank 0 finishes its own reads, and frees the memory
   * that rank 1 has yet to read.
   */
  static void closeWhileExposed(Communicator comm) throws Exception {
    long[] pids = new long[2];
    comm.allGather(Buffer.of(new long[] {HostInfo.PID}), Buffer.of(pids));
    Arena arena = Arena.ofShared();
    // This memory stays readable after its arena is closed, as freed memory often does.
    MemorySegment memory = Arena.global().allocate(200_000).reinterpret(arena, null);
    Buffer part = Buffer.of(memory, DataType.INT8);
    Buffer all = comm.allocate(DataType.INT8, 400_000);
    comm.allGather(part, all);
    if (comm.rank() == 1) {
      assertThatThrownBy(() -> comm.allGather(part, all)).isInstanceOf(JcclException.class);
      return;
    }
    // If a sleep is too short, the call still fails, at an earlier check.
    Thread.sleep(300);
    Commands.run(List.of("sh", "-c", "kill -STOP " + pids[1]));
    Work work = comm.submit(calls -> calls.allGather(part, all));
    Thread.sleep(300);
    arena.close();
    Commands.run(List.of("sh", "-c", "kill -CONT " + pids[1]));
    assertThatThrownBy(work::await)
        .isInstanceOf(JcclException.class)
        .hasMessageContaining("closed");
  }

  private String seccompWrapper(String verdict) throws Exception {
    Path program = folder.resolve("refuser");
    Gcc.compile(SECCOMP_WRAPPER, program, "-DVERDICT=" + verdict);
    return program.toString();
  }

  /**
   * Runs ranks, each with its own arguments to {@code env}. Returns how often each fell back to
   * staging buffers.
   */
  private static List<Long> countFallbacks(String method, List<List<String>> arguments)
      throws Exception {
    try (ProcessRanks job =
        ProcessRanks.start(
            arguments.size(),
            CrossMemoryAttachTest.class,
            method,
            rank ->
                Stream.concat(Stream.of("env", "NCCL_DEBUG=INFO"), arguments.get(rank).stream())
                    .toList())) {
      List<Long> counts = new ArrayList<>();
      for (int rank = 0; rank < arguments.size(); rank++) {
        counts.add(
            job.awaitSuccess(rank).lines().filter(line -> line.contains(FALLBACK_MESSAGE)).count());
      }
      return counts;
    }
  }
}
