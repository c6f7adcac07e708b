package io.jccl.chaos;

import java.io.IOException;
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
 * Performs many runs, several at a time. Those that keep the processors busy share few lanes, so
 * that they do not starve those that sit out a short time-out in theirs.
 */
final class Campaign implements AutoCloseable {
  private static final int BUSY_LANES = 3;
  private static final int WAITING_LANES = 3;

  private final Path hostsScript;
  private final Path scratch;
  private final Duration timeout;
  private final Consumer<Run.Result> results;
  private final List<Site> sites = new CopyOnWriteArrayList<>();

  /**
   * @param timeout JCCL_TIMEOUT, for the runs that need one
   * @param results hears of each run as it ends, on any thread
   */
  Campaign(Path hostsScript, Path scratch, Duration timeout, Consumer<Run.Result> results) {
    this.hostsScript = hostsScript;
    this.scratch = scratch;
    this.timeout = timeout;
    this.results = results;
  }

  void perform(List<Plan> plans) throws InterruptedException, ExecutionException {
    Predicate<Plan> cuts = plan -> plan.fault().kind() == Fault.Kind.PARTITION;
    Queue<Plan> busy = queue(plans, plan -> !plan.needsTimeout());
    Queue<Plan> waiting = queue(plans, cuts.negate().and(Plan::needsTimeout));
    Queue<Plan> partitions = queue(plans, cuts);
    Site loopback = new Site.Loopback(scratch);
    sites.add(loopback);
    List<Callable<Void>> lanes = new ArrayList<>();
    for (int i = 0; i < BUSY_LANES + WAITING_LANES; i++) {
      lanes.add(lane(i < BUSY_LANES ? busy : waiting, loopback));
    }
    try {
      if (!partitions.isEmpty()) {
        sites.add(new Namespaces(hostsScript, scratch));
        lanes.add(lane(partitions, sites.getLast()));
      }
    } catch (IOException e) {
      System.err.printf("Skipping %d partitions: %s%n", partitions.size(), e.getMessage());
    }
    try (ExecutorService threads = Executors.newCachedThreadPool()) {
      for (Future<Void> lane : threads.invokeAll(lanes)) {
        lane.get();
      }
    }
  }

  private static Queue<Plan> queue(List<Plan> plans, Predicate<Plan> belongs) {
    return new ConcurrentLinkedQueue<>(plans.stream().filter(belongs).toList());
  }

  private Callable<Void> lane(Queue<Plan> plans, Site site) {
    return () -> {
      for (Plan plan; (plan = plans.poll()) != null; ) {
        results.accept(new Run(plan, site, timeout).perform());
      }
      return null;
    };
  }

  /** Ends all workers. Any thread may call this. */
  @Override
  public void close() {
    sites.forEach(Site::close);
  }
}
