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

  private final long start = System.nanoTime();
  private final boolean showsAll;
  private final Map<Fault.Kind, Integer> faults = new EnumMap<>(Fault.Kind.class);
  private final List<Long> failed = new ArrayList<>();
  private int runs;
  private int gpuRuns;
  private int lateReturns;

  private Chaos(boolean showsAll) {
    this.showsAll = showsAll;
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
        new RunScheduler(Path.of(args[0]), scratch, timeout, chaos::count)) {
      Runtime.getRuntime().addShutdownHook(new Thread(runScheduler::close));
      runScheduler.perform(plans);
    }
    System.exit(chaos.sumUp(scratch) ? 0 : 1);
  }

  private synchronized void count(ChaosRun.Result result) {
    faults.merge(result.plan().fault().kind(), 1, Integer::sum);
    gpuRuns += result.plan().memory() == MemoryKind.HOST ? 0 : 1;
    lateReturns += result.plan().sequel() instanceof RunPlan.Sequel.LateReturn ? 1 : 0;
    if (!result.complaints().isEmpty()) {
      failed.add(result.plan().seed());
      System.out.println("FAILED " + result);
    } else if (showsAll) {
      System.out.println(result);
    }
    if (++runs % PROGRESS_EVERY == 0) {
      System.err.println(tally());
    }
  }

  /** Prints the summary, and returns whether all runs passed and no process is left. */
  private synchronized boolean sumUp(Path scratch) throws IOException {
    System.out.printf(
        "%s %s; %d with a late return, %d on the GPU emulator%n",
        tally(), faults, lateReturns, gpuRuns);
    List<Long> left = ProcessHandle.current().descendants().map(ProcessHandle::pid).toList();
    if (!left.isEmpty()) {
      System.out.println("Processes are left: " + left);
    }
    if (failed.isEmpty()) {
      delete(scratch);
    } else {
      System.out.println("Failed seeds: " + failed.stream().sorted().toList());
      System.out.println("Replay one with: make chaos SEED=" + failed.getFirst() + " RUNS=1");
      System.out.println("Flight records and crash logs are in " + scratch);
    }
    return failed.isEmpty() && left.isEmpty();
  }

  private String tally() {
    long seconds = Duration.ofNanos(System.nanoTime() - start).toSeconds();
    return "%d runs in %d s, %d failed".formatted(runs, seconds, failed.size());
  }

  private static void delete(Path folder) throws IOException {
    try (Stream<Path> paths = Files.walk(folder)) {
      for (Path path : paths.sorted(Comparator.reverseOrder()).toList()) {
        Files.delete(path);
      }
    }
  }
}
