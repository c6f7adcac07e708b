package io.jccl.chaos;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.function.Consumer;
import java.util.function.Predicate;

/**
 * Executes many runs, several at a time. CPU-bound runs share a few threads, so that they do not
 * starve the runs that wait for a short time-out on other threads.
 */
final class RunScheduler implements AutoCloseable {
  private static final int BUSY_THREADS = 3;
  private static final int WAITING_THREADS = 3;
  private static final int CLUSTERS = 2;

  private final Path root;
  private final Path scratch;
  private final Duration timeout;
  private final Consumer<ChaosRun.Result> results;
  private final List<TestEnvironment> environments = new CopyOnWriteArrayList<>();

  /**
   * @param root the project's folder, with the script for clusters and the GPU emulator
   * @param timeout JCCL_TIMEOUT, for the runs that need one
   * @param results receives each run's result as the run ends, on any thread
   */
  RunScheduler(Path root, Path scratch, Duration timeout, Consumer<ChaosRun.Result> results) {
    this.root = root;
    this.scratch = scratch;
    this.timeout = timeout;
    this.results = results;
  }

  void execute(List<RunPlan> plans) throws IOException, InterruptedException, ExecutionException {
    Predicate<RunPlan> cutsOff = plan -> plan.fault().kind().cutsOff();
    Predicate<RunPlan> onGpu = plan -> plan.memory() != MemoryKind.HOST;
    Predicate<RunPlan> plain = cutsOff.or(onGpu).negate();
    Queue<RunPlan> busy = queue(plans, plain.and(plan -> !plan.needsTimeout()));
    Queue<RunPlan> waiting = queue(plans, plain.and(RunPlan::needsTimeout));
    TestEnvironment loopback = new TestEnvironment.Loopback(scratch);
    environments.add(loopback);
    List<Callable<Void>> runners = new ArrayList<>();
    for (int i = 0; i < BUSY_THREADS + WAITING_THREADS; i++) {
      runners.add(runner(i < BUSY_THREADS ? busy : waiting, loopback));
    }
    runners.addAll(clusterRunners(queue(plans, cutsOff)));
    runners.addAll(gpuRunners(queue(plans, onGpu)));
    try (ExecutorService threads = Executors.newCachedThreadPool()) {
      for (Future<Void> runner : threads.invokeAll(runners)) {
        runner.get();
      }
    }
  }

  private List<Callable<Void>> clusterRunners(Queue<RunPlan> plans) throws InterruptedException {
    List<Callable<Void>> runners = new ArrayList<>();
    try {
      while (runners.size() < Math.min(CLUSTERS, plans.size())) {
        NamespaceCluster cluster = new NamespaceCluster(root.resolve("bench/hosts"), scratch);
        environments.add(cluster);
        runners.add(runner(plans, cluster));
        if (!cluster.hasFirewall()
            && plans.removeIf(plan -> plan.fault().kind() == Fault.Kind.RESET)) {
          System.err.println("Skipping the runs with connection resets: they need nftables");
        }
      }
    } catch (IOException e) {
      System.err.printf("Skipping %d partitions: %s%n", plans.size(), e.getMessage());
    }
    return runners;
  }

  private List<Callable<Void>> gpuRunners(Queue<RunPlan> plans) throws IOException {
    Path emulator = root.resolve("emulator/target").toAbsolutePath();
    if (plans.isEmpty()) {
      return List.of();
    }
    if (!Files.exists(emulator.resolve("built"))) {
      System.err.printf("Skipping %d runs on the GPU: run make emulator first%n", plans.size());
      return List.of();
    }
    environments.add(new TestEnvironment.Loopback(WorkerPool.withGpu(emulator, scratch)));
    return List.of(runner(plans, environments.getLast()));
  }

  private static Queue<RunPlan> queue(List<RunPlan> plans, Predicate<RunPlan> filter) {
    return new ConcurrentLinkedQueue<>(plans.stream().filter(filter).toList());
  }

  private Callable<Void> runner(Queue<RunPlan> plans, TestEnvironment environment) {
    return () -> {
      for (RunPlan plan; (plan = plans.poll()) != null; ) {
        results.accept(new ChaosRun(plan, environment, timeout).execute());
      }
      return null;
    };
  }

  /** Ends all workers. Any thread may call this. */
  @Override
  public void close() {
    environments.forEach(TestEnvironment::close);
  }
}
