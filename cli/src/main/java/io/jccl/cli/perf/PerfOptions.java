package io.jccl.cli.perf;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** The command line of {@code jccl perf}. Names and defaults are nccl-tests'. */
public final class PerfOptions {
  static final int EVERY_ROOT = -1;

  @Parameters(
      paramLabel = "COLLECTIVE",
      converter = FlagConverters.CollectiveName.class,
      description =
          "all_reduce, all_gather, reduce_scatter, broadcast, reduce, alltoall, alltoallv, gather,"
              + " scatter, sendrecv or hypercube; _perf may follow.")
  PerfCollective collective = PerfCollective.ALL_REDUCE;

  @Option(
      names = {"-t", "--nthreads"},
      paramLabel = "N",
      description = "Threads in each process (1).")
  int threads = 1;

  @Option(
      names = {"-g", "--ngpus"},
      paramLabel = "N",
      description = "Ranks for each thread (1); every rank then runs on a thread of its own.")
  int gpus = 1;

  @Option(
      names = {"-b", "--minbytes"},
      paramLabel = "SIZE",
      converter = FlagConverters.Size.class,
      description = "The first size (32M).")
  long minBytes = 32 << 20;

  @Option(
      names = {"-e", "--maxbytes"},
      paramLabel = "SIZE",
      converter = FlagConverters.Size.class,
      description = "The greatest size (32M).")
  long maxBytes = 32 << 20;

  @Option(
      names = {"-i", "--stepbytes"},
      paramLabel = "SIZE",
      converter = FlagConverters.Size.class,
      description = "Add this to get the next size (1M).")
  long stepBytes = 1 << 20;

  @Option(
      names = {"-f", "--stepfactor"},
      paramLabel = "N",
      description = "If over 1, multiply by this instead (1).")
  int stepFactor = 1;

  @Option(
      names = {"-n", "--iters"},
      paramLabel = "N",
      description = "Timed iterations (20).")
  int iterations = 20;

  @Option(
      names = {"-m", "--agg_iters"},
      paramLabel = "N",
      description = "Calls in each iteration, made as one group (1).")
  int callsPerIteration = 1;

  @Option(
      names = {"-w", "--warmup_iters"},
      paramLabel = "N",
      description = "Untimed calls at each size (1). 0 also skips the JVM's warm-up.")
  int warmUpCalls = 1;

  @Option(
      names = {"-N", "--run_cycles"},
      paramLabel = "N",
      description = "Passes over the sizes (1); 0 goes on for ever.")
  int cycles = 1;

  @Option(
      names = {"-d", "--datatype"},
      paramLabel = "TYPE",
      description =
          "int8, uint8, int32, uint32, int64, uint64, half, float, double, bfloat16, f8e4m3, f8e5m2"
              + " or all (float).")
  String type = "float";

  @Option(
      names = {"-o", "--op"},
      paramLabel = "OP",
      description = "sum, prod, max, min, avg, mulsum or all (sum).")
  String op = "sum";

  @Option(
      names = {"-r", "--root"},
      paramLabel = "RANK",
      converter = FlagConverters.Root.class,
      description = "The root (0); -1 or all for each in turn.")
  int root;

  @Option(
      names = {"-c", "--check"},
      paramLabel = "N",
      description = "Checked calls at each size (1).")
  int checks = 1;

  @Option(
      names = {"-z", "--blocking"},
      paramLabel = "0-3",
      description =
          "After each iteration: 0 go on, 1 wait and barrier, 2 wait, 3 wait and an untimed barrier"
              + " (0).")
  int blocking;

  @Option(
      names = {"-a", "--average"},
      paramLabel = "0-3",
      description = "Whose time is shown: 0 rank 0's, 1 the mean, 2 the least, 3 the greatest (1).")
  int average = 1;

  @Option(
      names = {"-p", "--parallel_init"},
      paramLabel = "0|1",
      description = "1: each thread calls initRank, in place of one initAll (0).")
  int parallelInit;

  @Option(
      names = {"-y", "--stream_null"},
      paramLabel = "0|1",
      description = "1: use the GPU's default stream (0).")
  int defaultStream;

  @Option(
      names = {"-T", "--timeout"},
      paramLabel = "SECONDS",
      description = "Fail a call that waits this long (0: as JCCL_TIMEOUT says).")
  int timeoutSeconds;

  @Option(
      names = {"-G", "--cudagraph"},
      paramLabel = "N",
      description = "Capture the iterations in a CUDA graph, and time N launches of it (0).")
  int graphLaunches;

  @Option(
      names = {"-C", "--report_cputime"},
      paramLabel = "0|1",
      description = "1: show the time taken to make the calls, not to finish them (0).")
  int cpuTime;

  @Option(
      names = {"-S", "--report_timestamps"},
      paramLabel = "0|1",
      description = "1: end each row with the time of day (0).")
  int timestamps;

  @Option(
      names = {"-u", "--unalign"},
      paramLabel = "N",
      description = "Start the buffers this many elements late (0).")
  int unalign;

  @Option(
      names = {"-I", "--per_iter_timing"},
      paramLabel = "0|1",
      description = "1: time each iteration, and show their spread (0).")
  int perIteration;

  @Option(
      names = {"-K", "--per_iter_skip"},
      paramLabel = "N",
      description = "Leave the first N iterations out of that spread (0).")
  int skippedIterations;

  @Option(
      names = {"-J", "--output_file"},
      paramLabel = "FILE.json",
      description = "Also write the results as JSON. A file that exists is kept.")
  @Nullable Path jsonFile;

  @Option(names = "--json", description = "Print that JSON in place of the table.")
  boolean json;

  @Option(
      names = "--device",
      paramLabel = "WHERE",
      converter = FlagConverters.DeviceName.class,
      description = "auto, cpu or cuda (auto: a GPU if it can run the test).")
  DevicePlacement.Wish device = DevicePlacement.Wish.AUTO;

  @Option(
      names = "--buffers",
      paramLabel = "KIND",
      converter = FlagConverters.BufferKindName.class,
      description =
          "plain (native segments), shared (from allocate) or array (plain; on a GPU, shared).")
  @Nullable BufferKind buffers;

  // Flags of nccl-tests that are known only to be refused by name.

  @Option(
      names = {"-R", "--local_register"},
      hidden = true)
  int register;

  @Option(
      names = {"-x", "--cta_policy"},
      hidden = true)
  int ctaPolicy;

  @Option(
      names = {"-D", "--device_implementation"},
      hidden = true)
  int deviceImplementation;

  @Option(
      names = {"-V", "--device_cta_count"},
      hidden = true)
  int deviceCtas = 16;

  @Option(
      names = {"-M", "--memory"},
      hidden = true)
  int memoryReport;

  int ranksPerProcess() {
    return threads * gpus;
  }

  String testName() {
    return collective + "_perf";
  }

  List<PerfType> types() {
    return FlagConverters.oneOrAll("-d (--datatype)", type, PerfType.values());
  }

  List<PerfOp> ops() {
    return FlagConverters.oneOrAll("-o (--op)", op, PerfOp.values());
  }

  /** The sweeps to make with one type, in the order of the table. */
  List<SweepConfig> series(PerfType type, int ranks) {
    int[] roots =
        collective.hasRoot() && root == EVERY_ROOT
            ? IntStream.range(0, ranks).toArray()
            : new int[] {collective.hasRoot() ? root : SweepConfig.NO_ROOT};
    List<SweepConfig> series = new ArrayList<>();
    for (PerfOp op : ops()) {
      for (int root : roots) {
        series.add(new SweepConfig(collective, type, op, root, ranks));
      }
    }
    return series;
  }

  /** The sizes of one sweep, in bytes. */
  LongStream sizes() {
    return stepFactor > 1
        ? sizesTimes(stepFactor)
        : LongStream.iterate(minBytes, size -> size <= maxBytes, size -> size + stepBytes);
  }

  /** Sizes over the same range that grow by a factor. After 0 comes 1. */
  LongStream sizesTimes(int factor) {
    return LongStream.iterate(
        minBytes,
        size -> size <= maxBytes,
        size -> size > maxBytes / factor ? Long.MAX_VALUE : Math.max(1, size * factor));
  }
}
