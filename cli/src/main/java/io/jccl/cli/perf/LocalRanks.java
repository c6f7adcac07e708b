package io.jccl.cli.perf;

import static java.nio.charset.StandardCharsets.US_ASCII;

import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.UniqueId;
import java.time.Duration;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletionService;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorCompletionService;
import java.util.function.IntFunction;
import java.util.function.Predicate;
import java.util.stream.IntStream;

/** Runs the ranks of this process, each on its own thread. */
final class LocalRanks {
  private final PerfOptions options;
  private final DevicePlacement placement;
  private final Communicator processes;
  private final int localSize;

  /** The communicator {@code processes} has one rank for each process of the test. */
  LocalRanks(PerfOptions options, DevicePlacement placement, Communicator processes) {
    this.options = options;
    this.placement = placement;
    this.processes = processes;
    this.localSize = options.ranksPerProcess();
  }

  static Config.Builder config(PerfOptions options) {
    Config.Builder config = Config.builder();
    return options.timeoutSeconds == 0
        ? config
        : config.timeout(Duration.ofSeconds(options.timeoutSeconds));
  }

  /** Runs a test on every rank and returns whether all passed, or throws the first failure. */
  boolean run(Predicate<Communicator> test) throws InterruptedException {
    IntFunction<Communicator> factory = communicatorFactory();
    Queue<Communicator> joined = new ConcurrentLinkedQueue<>();
    CompletionService<Boolean> threads =
        new ExecutorCompletionService<>(Thread.ofPlatform().name("perf-rank-", 0).daemon()::start);
    for (int i = 0; i < localSize; i++) {
      int localRank = i;
      var _ =
          threads.submit(
              () -> {
                Communicator comm = factory.apply(localRank);
                joined.add(comm);
                boolean passed = test.test(comm);
                // A rank that throws is not closed here. Otherwise its peers would report that it
                // had left before it reported the real cause.
                comm.close();
                return passed;
              });
    }
    try {
      boolean passed = true;
      for (int i = 0; i < localSize; i++) {
        passed &= threads.take().get();
      }
      return passed;
    } catch (ExecutionException e) {
      joined.forEach(Communicator::abort);
      throw e.getCause() instanceof RuntimeException cause ? cause : new IllegalStateException(e);
    }
  }

  /**
   * Returns the function that gives each rank's thread its communicator, from the rank's index in
   * this process.
   */
  private IntFunction<Communicator> communicatorFactory() {
    if (processes.size() > 1 && localSize == 1 && !placement.onGpu()) {
      return _ -> processes;
    }
    List<Config> configs = IntStream.range(0, localSize).mapToObj(this::configOf).toList();
    if (processes.size() == 1 && options.parallelInit == 0) {
      return Communicator.initAll(configs)::get;
    }
    byte[] idBytes = processes.rank() == 0 ? UniqueId.create().toString().getBytes(US_ASCII) : null;
    UniqueId id = UniqueId.parse(new String(processes.broadcastBytes(idBytes, 0), US_ASCII));
    int first = processes.rank() * localSize;
    int ranks = processes.size() * localSize;
    return localRank -> Communicator.initRank(ranks, id, first + localRank, configs.get(localRank));
  }

  private Config configOf(int localRank) {
    Config.Builder config = config(options);
    placement.gpuOf(localRank).ifPresent(config::device);
    return config.build();
  }
}
