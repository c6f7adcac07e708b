package io.jccl.chaos;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.stream.LongStream;
import java.util.stream.Stream;

/** The command behind {@code make chaos}. Exits with 1 if a run has failed, and prints that run. */
final class Chaos {
  private static final String USAGE = "usage: Chaos PROJECT_FOLDER FIRST_SEED RUNS TIMEOUT_SECONDS";
  private static final int PROGRESS_EVERY = 50;

  private final long startNanos = System.nanoTime();
  private final boolean printsAllRuns;
  private final Map<Fault.Kind, Integer> faults = new EnumMap<>(Fault.Kind.class);
  private final List<Long> failedSeeds = new ArrayList<>();
  private int runs;
  private int gpuRuns;
  private int lateReturns;

  private Chaos(boolean printsAllRuns) {
    this.printsAllRuns = printsAllRuns;
  }

  static void main(String[] args) throws IOException, InterruptedException, ExecutionException {
    if (args.length != 4
        || !Stream.of(args).skip(1).allMatch(arg -> arg.matches("[1-9]\\d{0,8}"))) {
      System.err.println(USAGE + "; the numbers must be positive integers");
      System.exit(2);
    }
    long first = Long.parseLong(args[1]);
    List<RunPlan> plans =
        LongStream.range(first, first + Long.parseLong(args[2])).mapToObj(RunPlan::of).toList();
    Duration timeout = Duration.ofSeconds(Long.parseLong(args[3]));
    Path scratch = Files.createTempDirectory("jccl-chaos");
    Chaos chaos = new Chaos(plans.size() == 1);
    try (RunScheduler runScheduler =
        new RunScheduler(Path.of(args[0]), scratch, timeout, chaos::recordResult)) {
      Runtime.getRuntime().addShutdownHook(new Thread(runScheduler::close));
      runScheduler.execute(plans);
    }
    System.exit(chaos.printSummary(scratch) ? 0 : 1);
  }

  private synchronized void recordResult(ChaosRun.Result result) {
    faults.merge(result.plan().fault().kind(), 1, Integer::sum);
    gpuRuns += result.plan().memory() == MemoryKind.HOST ? 0 : 1;
    lateReturns += result.plan().followUp() instanceof RunPlan.FollowUp.LateReturn ? 1 : 0;
    if (!result.violations().isEmpty()) {
      failedSeeds.add(result.plan().seed());
      System.out.println("FAILED " + result);
    } else if (printsAllRuns) {
      System.out.println(result);
    }
    if (++runs % PROGRESS_EVERY == 0) {
      System.err.println(progressLine());
    }
  }

  /** Prints the summary, and returns whether all runs passed and no process is left. */
  private synchronized boolean printSummary(Path scratch) throws IOException {
    System.out.printf(
        "%s %s; %d with a late return, %d on the GPU emulator%n",
        progressLine(), faults, lateReturns, gpuRuns);
    List<Long> remainingPids =
        ProcessHandle.current().descendants().map(ProcessHandle::pid).toList();
    if (!remainingPids.isEmpty()) {
      System.out.println("Processes are left: " + remainingPids);
    }
    if (failedSeeds.isEmpty()) {
      delete(scratch);
    } else {
      System.out.println("Failed seeds: " + failedSeeds.stream().sorted().toList());
      System.out.println("Replay one with: make chaos SEED=" + failedSeeds.getFirst() + " RUNS=1");
      System.out.println("Flight records and crash logs are in " + scratch);
    }
    return failedSeeds.isEmpty() && remainingPids.isEmpty();
  }

  private String progressLine() {
    long seconds = Duration.ofNanos(System.nanoTime() - startNanos).toSeconds();
    return "%d runs in %d s, %d failed".formatted(runs, seconds, failedSeeds.size());
  }

  private static void delete(Path folder) throws IOException {
    try (Stream<Path> paths = Files.walk(folder)) {
      for (Path path : paths.sorted(Comparator.reverseOrder()).toList()) {
        Files.delete(path);
      }
    }
  }
}
