package io.jccl.cli.run;

import io.jccl.launch.JobSecret;
import io.jccl.launch.ReplacementQueue;
import io.jccl.os.HostInfo;
import io.jccl.settings.Settings;
import io.jccl.topology.CpuBinding;
import java.io.File;
import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.IntFunction;

/**
 * Runs the processes of one {@code jccl run}: starts the ranks, waits for them, and terminates
 * every process that remains.
 */
public final class LocalJob {
  /** How long the other ranks get to notice a failure and print their own error. */
  private static final Duration FAILURE_REPORT_GRACE = Duration.ofSeconds(2);

  /** How long a process gets to exit after SIGTERM, and again after SIGKILL. */
  private static final Duration TERMINATION_GRACE = Duration.ofSeconds(2);

  private static final Duration EXIT_POLL_INTERVAL = Duration.ofMillis(10);
  private static final Duration STOPPED_CHECK_INTERVAL = Duration.ofSeconds(1);
  private static final int CHECKS_PER_REAP = 10;

  /** The exit status of a process that was killed by SIGKILL. */
  private static final int SIGKILL_STATUS = 128 + 9;

  private final String jobName = UUID.randomUUID().toString();
  private final LauncherWatchdog watchdog =
      LauncherWatchdog.start(Settings.JOB.name() + "=" + jobName);
  private final ProcessBuilder builder;
  private final RankTracker tracker;
  private final RestartPolicy restartPolicy;

  /**
   * Binds the calling thread to a rank's CPUs. A process inherits the CPU affinity of the thread
   * that starts it.
   */
  private final IntFunction<CpuBinding> bindings;

  /** The latest process of each rank. */
  private final List<Process> ranks = new ArrayList<>();

  private final BlockingQueue<Process> exited = new LinkedBlockingQueue<>();
  private volatile boolean stopping;

  private LocalJob(
      int size,
      List<String> command,
      RestartPolicy restartPolicy,
      IntFunction<CpuBinding> bindings) {
    this.restartPolicy = restartPolicy;
    this.bindings = bindings;
    String secret = JobSecret.generate();
    tracker = new RankTracker(size, new ReplacementQueue(jobName, secret, size));
    builder = new ProcessBuilder(command).inheritIO();
    Map<String, String> environment = builder.environment();
    restoreLocale(environment);
    environment.put(Settings.SIZE.name(), Integer.toString(size));
    environment.put(Settings.JOB.name(), jobName);
    environment.put(Settings.SECRET.name(), secret);
    environment.remove(Settings.REPLACEMENT.name()); // It may come from an outer job.
  }

  /**
   * Runs a command as {@code size} ranks. Returns the exit status of the first failure that the job
   * did not recover from, or 0.
   */
  public static int run(
      int size, List<String> command, RestartPolicy restartPolicy, IntFunction<CpuBinding> bindings)
      throws InterruptedException {
    Subreaper.enable();
    LocalJob job = new LocalJob(size, command, restartPolicy, bindings);
    // The hook runs on Ctrl-C, SIGTERM and SIGHUP.
    Runtime.getRuntime().addShutdownHook(new Thread(job::stop));
    try {
      job.start(size);
      return job.await();
    } finally {
      job.stop();
    }
  }

  private synchronized void start(int size) {
    for (int rank = 0; rank < size && !stopping; rank++) {
      ranks.add(launch(rank));
      watchdog.updateRanks(ranks);
    }
  }

  private synchronized void replace(int rank) {
    if (!stopping) {
      int number = tracker.registerReplacement(rank);
      builder.environment().put(Settings.REPLACEMENT.name(), Integer.toString(number));
      ranks.set(rank, launch(rank));
      watchdog.updateRanks(ranks);
      report(
          rank,
          "starts as replacement %d of at most %d".formatted(number, restartPolicy.maxRestarts()));
    }
  }

  /**
   * Gives the ranks the user's LC_ALL. bin/jccl overrides it so that this JVM reads its arguments
   * as UTF-8.
   */
  private static void restoreLocale(Map<String, String> environment) {
    String userLocale = System.getProperty("jccl.LC_ALL");
    if (userLocale != null) {
      environment.compute("LC_ALL", (_, _) -> userLocale.isEmpty() ? null : userLocale);
    }
  }

  private Process launch(int rank) {
    builder.environment().put(Settings.RANK.name(), Integer.toString(rank));
    try (CpuBinding _ = bindings.apply(rank)) {
      Process process = builder.start();
      // The order of exits matters, because the first rank to fail is the cause. Each process gets
      // its own waiting thread: onExit() callbacks share a pool, which could reorder them.
      Thread.ofPlatform().daemon().start(() -> awaitExit(process));
      // Only the first process of rank 0 reads the launcher's input.
      builder.redirectInput(Redirect.from(new File("/dev/null")));
      return process;
    } catch (IOException e) {
      throw new IllegalArgumentException(e.getMessage(), e);
    }
  }

  private void awaitExit(Process rank) {
    try {
      rank.waitFor();
      exited.add(rank);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  private int await() throws InterruptedException {
    while (!tracker.activeRanks().isEmpty()) {
      Optional<Process> next = nextToExit();
      if (next.isEmpty()) {
        killStopped();
        return tracker.firstFailureStatusOr(restartPolicy.isEnabled() ? 0 : SIGKILL_STATUS);
      }
      int rank = ranks.indexOf(next.get());
      int status = next.get().exitValue();
      tracker.onExit(rank, status);
      if (status != 0) {
        report(rank, "failed with " + describe(status));
      }
      if (restartPolicy.isShrinkOnly()) {
        if (status == 0) {
          tracker.clearFailures();
        }
      } else if (status != 0) {
        if (tracker.activeRanks().isEmpty()
            || tracker.replacements() == restartPolicy.maxRestarts()) {
          letSurvivorsReport();
          killStopped();
          return tracker.firstFailureStatusOr(status);
        }
        replace(rank);
      }
    }
    return tracker.firstFailureStatusOr(0);
  }

  /**
   * Waits for the next rank to exit. Returns empty if none will, because some ranks have exited and
   * all others stay stopped by a signal or a debugger.
   */
  private Optional<Process> nextToExit() throws InterruptedException {
    for (long check = 1; ; check++) {
      boolean wereStopped = onlyStoppedRanksRemain();
      Process rank = exited.poll(STOPPED_CHECK_INTERVAL.toSeconds(), TimeUnit.SECONDS);
      if (rank != null) {
        watchdog.updateRanks(ranks);
        return Optional.of(rank);
      }
      if (wereStopped && onlyStoppedRanksRemain()) {
        System.err.println("jccl run: only stopped ranks are left");
        return Optional.empty();
      }
      if (check % CHECKS_PER_REAP == 0) {
        Subreaper.reap(ranks);
      }
    }
  }

  private boolean onlyStoppedRanksRemain() {
    Set<Integer> left = tracker.activeRanks();
    return left.size() < ranks.size() && left.stream().allMatch(this::isStopped);
  }

  private boolean isStopped(int rank) {
    return HostInfo.isStopped(ranks.get(rank).pid());
  }

  /** Kills the stopped ranks with SIGKILL, because a stopped process does not handle SIGTERM. */
  private void killStopped() {
    for (int rank : tracker.activeRanks().stream().filter(this::isStopped).sorted().toList()) {
      report(rank, "was stopped by a signal or a debugger, and is killed");
      ranks.get(rank).destroyForcibly();
    }
  }

  private void report(int rank, String message) {
    if (!stopping) {
      System.err.println(
          "jccl run: rank " + rank + " (pid " + ranks.get(rank).pid() + ") " + message);
    }
  }

  private static String describe(int status) {
    boolean signalled = status > 128 && status <= 128 + 64;
    return "status " + status + (signalled ? " (signal " + (status - 128) + ")" : "");
  }

  private void letSurvivorsReport() throws InterruptedException {
    long deadline = System.nanoTime() + FAILURE_REPORT_GRACE.toNanos();
    for (int rank : tracker.activeRanks()) {
      ranks.get(rank).waitFor(deadline - System.nanoTime(), TimeUnit.NANOSECONDS);
    }
  }

  private synchronized void stop() {
    if (stopping) {
      return;
    }
    stopping = true;
    // Keep this list. On systems other than Linux, a process is no longer found once its parent has
    // exited.
    List<ProcessHandle> terminated = remaining();
    terminated.forEach(ProcessHandle::destroy);
    long deadline = System.nanoTime() + TERMINATION_GRACE.toNanos();
    while (!remaining().isEmpty() && pauseUnlessExpired(deadline)) {}

    terminated.forEach(ProcessHandle::destroyForcibly);
    deadline = System.nanoTime() + TERMINATION_GRACE.toNanos();
    List<ProcessHandle> left;
    do {
      left = remaining();
      left.forEach(ProcessHandle::destroyForcibly);
    } while (!left.isEmpty() && pauseUnlessExpired(deadline));
    left.forEach(
        process -> System.err.println("jccl run: pid " + process.pid() + " survived SIGKILL"));
    watchdog.stop();
  }

  /** Returns every process of the job that still exists. */
  private List<ProcessHandle> remaining() {
    Subreaper.reap(ranks);
    return ProcessHandle.current()
        .descendants()
        .filter(process -> !watchdog.isWatchdog(process))
        .toList();
  }

  private static boolean pauseUnlessExpired(long deadline) {
    LockSupport.parkNanos(EXIT_POLL_INTERVAL.toNanos());
    return System.nanoTime() - deadline < 0;
  }
}
