package io.jccl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import io.jccl.bootstrap.UniqueIdCodec;
import io.jccl.launch.JobSecret;
import io.jccl.launch.JoinToken;
import io.jccl.launch.LauncherSignal;
import io.jccl.launch.ReplacementConnection;
import io.jccl.launch.ReplacementQueue;
import io.jccl.settings.Settings;
import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.ThreadRanks;
import io.jccl.wait.MonotonicClock;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Tests how the survivors of a job of four ranks admit replacements. The ranks are threads, with
 * the settings that the launcher would give them.
 */
@EnabledOnOs(OS.LINUX)
class ReplacementTest {
  private static final int SIZE = 4;
  private static final String OVER_TCP = "NCCL_SHM_DISABLE=1";

  private final String job = UUID.randomUUID().toString();
  private final String secret = JobSecret.generate();
  private final ReplacementQueue queue = new ReplacementQueue(job, secret, SIZE);

  @ParameterizedTest
  @ValueSource(strings = {"", OVER_TCP})
  void survivorsAdmitWaitingReplacementsAndSignalTheLauncher(String settings) throws Exception {
    try (LauncherSignal recoverySignal = queue.continuedSignal().listen();
        LauncherSignal admittedSignal = queue.admittedSignal(1).listen()) {
      ThreadRanks.run(2, config(settings), comm -> assertThat(comm.admitReplacements()).isNull());
      assertThat(recoverySignal.isSignalled()).isTrue();
      assertThat(admittedSignal.isSignalled()).isFalse();

      List<Future<Integer>> replacements =
          List.of(startReplacement(0, settings), startReplacement(2, settings));
      ThreadRanks.run(
          2, config(settings), comm -> assertThat(admitUntilFullSize(comm)).isEqualTo(comm.rank()));
      assertThat(List.of(replacements.get(0).get(), replacements.get(1).get())).contains(2, 3);
      assertThat(admittedSignal.isSignalled()).isTrue();
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"", OVER_TCP})
  void survivorsAreUnaffectedIfAReplacementDiesAfterGettingItsJoinToken(String settings)
      throws Exception {
    Future<Integer> next =
        runInBackground(
            () -> {
              try (ReplacementConnection connection = queue.await(1, deadline())) {
                assertThat(connection.awaitToken(deadline())).isNotNull();
              }
              return startReplacement(1, settings).get();
            });
    ThreadRanks.run(3, config(settings), ReplacementTest::admitUntilFullSize);
    assertThat(next.get()).isEqualTo(3);
  }

  @Test
  void replacementKeepsWaitingIfTheAdmittingRankDies() throws Exception {
    Future<Integer> replacement = startReplacement(1, "");
    List<ReplacementConnection> connections = List.of();
    while (connections.isEmpty()) {
      Thread.sleep(1);
      connections = queue.collect(1);
    }
    try (ReplacementConnection connection = connections.getFirst()) {
      connection.sendToken(new JoinToken(SIZE, 3, UniqueIdCodec.create(Settings.of(Map.of()))));
    }
    ThreadRanks.run(3, config(""), ReplacementTest::admitUntilFullSize);
    assertThat(replacement.get()).isEqualTo(3);
  }

  @Test
  void replacementWithAnotherSecretIsNotAdmittedAndTimesOut() {
    Future<Integer> unauthenticated = startReplacement(1, "JCCL_SECRET=other JCCL_TIMEOUT=0.2");
    try (Communicator comm = Communicator.initAll(1, config("")).getFirst()) {
      while (!unauthenticated.isDone()) {
        assertThat(comm.admitReplacements()).isNull();
      }
    }
    assertThatExceptionOfType(JcclTimeoutException.class)
        .isThrownBy(
            () -> {
              throw unauthenticated.exceptionNow();
            })
        .withMessageContainingAll("replacement for rank 1", "admitReplacements");
  }

  /** Admits replacements until the job has its full size. Returns the caller's final rank. */
  private static int admitUntilFullSize(Communicator comm) throws InterruptedException {
    while (comm.size() < SIZE) {
      try (Communicator grown = comm.admitReplacements()) {
        if (grown != null) {
          assertThat(grown.parentRank(comm.size())).isEqualTo(-1);
          return admitUntilFullSize(grown);
        }
      }
      Thread.sleep(1);
    }
    assertThat(comm.admitReplacements()).isNull();
    return comm.rank();
  }

  private Future<Integer> startReplacement(int rank, String settings) {
    Config config = config("JCCL_REPLACEMENT=1 JCCL_RANK=" + rank + " " + settings);
    return runInBackground(
        () -> {
          try (Communicator comm = Communicator.fromEnvironment(config)) {
            return admitUntilFullSize(comm);
          }
        });
  }

  private Config config(String settings) {
    return LoopbackMachines.config(
        "JCCL_JOB=%s JCCL_SECRET=%s JCCL_SIZE=%d %s".formatted(job, secret, SIZE, settings));
  }

  private static long deadline() {
    return MonotonicClock.nanoTime() + TimeUnit.MINUTES.toNanos(1);
  }

  private static <T> Future<T> runInBackground(Callable<T> work) {
    FutureTask<T> task = new FutureTask<>(work);
    Thread.ofPlatform().daemon().start(task);
    return task;
  }
}
