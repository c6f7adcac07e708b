package io.jccl.cli.perf;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** The options of {@code jccl perf}. Their names and defaults are those of nccl-tests. */
public final class PerfOptions {
  static final int ALL_ROOTS = -1;

  @Parameters(
      paramLabel = "COLLECTIVE",
      converter = FlagConverters.CollectiveConverter.class,
      description =
          "One of all_reduce, all_gather, reduce_scatter, broadcast, reduce, alltoall, alltoallv,"
              + " gather, scatter, sendrecv or hypercube. The suffix _perf is allowed.")
  PerfCollective collective = PerfCollective.ALL_REDUCE;

  @Option(
      names = {"-t", "--nthreads"},
      paramLabel = "N",
      description = "Threads per process. Default: 1.")
  int threads = 1;

  @Option(
      names = {"-g", "--ngpus"},
      paramLabel = "N",
      description =
          "Multiplies -t: each process runs t x g ranks, each on its own thread. Default: 1.")
  int gpus = 1;

  @Option(
      names = {"-b", "--minbytes"},
      paramLabel = "SIZE",
      converter = FlagConverters.SizeConverter.class,
      description = "Smallest size. Default: 32M.")
  long minBytes = 32 << 20;

  @Option(
      names = {"-e", "--maxbytes"},
      paramLabel = "SIZE",
      converter = FlagConverters.SizeConverter.class,
      description = "Largest size. Default: 32M.")
  long maxBytes = 32 << 20;

  @Option(
      names = {"-i", "--stepbytes"},
      paramLabel = "SIZE",
      converter = FlagConverters.SizeConverter.class,
      description = "Increment from one size to the next. Default: 1M.")
  long stepBytes = 1 << 20;

  @Option(
      names = {"-f", "--stepfactor"},
      paramLabel = "N",
      description = "Factor from one size to the next; if above 1, it overrides -i. Default: 1.")
  int stepFactor = 1;

  @Option(
      names = {"-n", "--iters"},
      paramLabel = "N",
      description = "Timed iterations per size. Default: 20.")
  int iterations = 20;

  @Option(
      names = {"-m", "--agg_iters"},
      paramLabel = "N",
      description = "Calls per iteration, issued as one group. Default: 1.")
  int callsPerIteration = 1;

  @Option(
      names = {"-w", "--warmup_iters"},
      paramLabel = "N",
      description = "Untimed warm-up calls per size; 0 also skips the JIT warm-up. Default: 1.")
  int warmUpCalls = 1;

  @Option(
      names = {"-N", "--run_cycles"},
      paramLabel = "N",
      description = "Number of passes over the sizes; 0 repeats forever. Default: 1.")
  int cycles = 1;

  @Option(
      names = {"-d", "--datatype"},
      paramLabel = "TYPE",
      description =
          "Data type: int8, uint8, int32, uint32, int64, uint64, half, float, double, bfloat16,"
              + " f8e4m3, f8e5m2 or all. Default: float.")
  String type = "float";

  @Option(
      names = {"-o", "--op"},
      paramLabel = "OP",
      description = "Reduction: sum, prod, max, min, avg, mulsum or all. Default: sum.")
  String op = "sum";

  @Option(
      names = {"-r", "--root"},
      paramLabel = "RANK",
      converter = FlagConverters.RootConverter.class,
      description = "Root rank; -1 or all tests every rank as the root. Default: 0.")
  int root;

  @Option(
      names = {"-c", "--check"},
      paramLabel = "N",
      description = "Calls per size whose results are checked. Default: 1.")
  int checks = 1;

  @Option(
      names = {"-z", "--blocking"},
      paramLabel = "0-3",
      description =
          "What follows each iteration: 0 nothing, 1 a wait for completion and a barrier, 2 only"
              + " the wait, 3 the wait and an untimed barrier. Default: 0.")
  int blocking;

  @Option(
      names = {"-a", "--average"},
      paramLabel = "0-3",
      description =
          "Which time to report: 0 that of rank 0, 1 the mean over all ranks, 2 the minimum, 3 the"
              + " maximum. Default: 1.")
  int average = 1;

  @Option(
      names = {"-p", "--parallel_init"},
      paramLabel = "0|1",
      description = "If 1, each thread calls initRank, instead of one call to initAll. Default: 0.")
  int parallelInit;

  @Option(
      names = {"-y", "--stream_null"},
      paramLabel = "0|1",
      description = "If 1, use the GPU's default stream. Default: 0.")
  int defaultStream;

  @Option(
      names = {"-T", "--timeout"},
      paramLabel = "SECONDS",
      description = "Fail a call that waits this long; 0 uses JCCL_TIMEOUT. Default: 0.")
  int timeoutSeconds;

  @Option(
      names = {"-G", "--cudagraph"},
      paramLabel = "N",
      description =
          "Capture the iterations in a CUDA graph, and time N launches of it. Default: 0 (no"
              + " graph).")
  int graphLaunches;

  @Option(
      names = {"-C", "--report_cputime"},
      paramLabel = "0|1",
      description =
          "If 1, report the CPU time to issue the calls, not the time to complete them. Default:"
              + " 0.")
  int cpuTime;

  @Option(
      names = {"-S", "--report_timestamps"},
      paramLabel = "0|1",
      description = "If 1, add a timestamp to each row. Default: 0.")
  int timestamps;

  @Option(
      names = {"-u", "--unalign"},
      paramLabel = "N",
      description = "Misalign the buffers by N elements. Default: 0.")
  int unalign;

  @Option(
      names = {"-I", "--per_iter_timing"},
      paramLabel = "0|1",
      description = "If 1, time each iteration and report statistics of those times. Default: 0.")
  int perIteration;

  @Option(
      names = {"-K", "--per_iter_skip"},
      paramLabel = "N",
      description = "Exclude the first N iterations from the statistics of -I. Default: 0.")
  int skippedIterations;

  @Option(
      names = {"-J", "--output_file"},
      paramLabel = "FILE.json",
      description =
          "Also write the results to this file as JSON. If the file exists, a number is appended to"
              + " the name.")
  @Nullable Path jsonFile;

  @Option(names = "--json", description = "Print the results as JSON instead of a table.")
  boolean json;

  @Option(
      names = "--device",
      paramLabel = "WHERE",
      converter = FlagConverters.DeviceConverter.class,
      description =
          "Where to run: cpu, cuda or auto, which uses GPUs if they can run the test. Default:"
              + " auto.")
  DevicePlacement.DeviceOption device = DevicePlacement.DeviceOption.AUTO;

  @Option(
      names = "--buffers",
      paramLabel = "KIND",
      converter = FlagConverters.BufferKindConverter.class,
      description =
          "Kind of memory: plain (native memory segments), shared (from Communicator.allocate) or"
              + " array (Java arrays). Default: plain on the CPU, shared on a GPU.")
  @Nullable BufferKind buffers;

  // These flags of nccl-tests are not supported. They are parsed only to give a specific error.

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
    return FlagConverters.parseOneOrAll("-d (--datatype)", type, PerfType.values());
  }

  List<PerfOp> ops() {
    return FlagConverters.parseOneOrAll("-o (--op)", op, PerfOp.values());
  }

  /** Returns the sweeps to run for one type, in the order of the table. */
  List<SweepConfig> sweepConfigs(PerfType type, int ranks) {
    int[] roots =
        collective.hasRoot() && root == ALL_ROOTS
            ? IntStream.range(0, ranks).toArray()
            : new int[] {collective.hasRoot() ? root : SweepConfig.NO_ROOT};
    List<SweepConfig> sweepConfigs = new ArrayList<>();
    for (PerfOp op : ops()) {
      for (int root : roots) {
        sweepConfigs.add(new SweepConfig(collective, type, op, root, ranks));
      }
    }
    return sweepConfigs;
  }

  /** Returns the sizes of one sweep, in bytes. */
  LongStream sizes() {
    return stepFactor > 1
        ? geometricSizes(stepFactor)
        : LongStream.iterate(minBytes, size -> size <= maxBytes, size -> size + stepBytes);
  }

  /**
   * Returns sizes from the smallest to the largest that grow by a factor. Size 0 is followed by 1.
   */
  LongStream geometricSizes(int factor) {
    return LongStream.iterate(
        minBytes,
        size -> size <= maxBytes,
        size -> size > maxBytes / factor ? Long.MAX_VALUE : Math.max(1, size * factor));
  }
}
