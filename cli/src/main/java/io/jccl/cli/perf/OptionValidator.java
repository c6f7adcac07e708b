package io.jccl.cli.perf;

import java.util.List;

/**
 * Validates the options of {@code jccl perf}. Invalid options throw {@link
 * IllegalArgumentException}.
 */
final class OptionValidator {
  private static final int MAX_RANKS_PER_PROCESS = 1024;

  /** Limits the counts that cost memory: the calls in a group, and the iterations with -I or -G. */
  private static final int MAX_STORED_COUNT = 1_000_000;

  private static final int UNLIMITED = Integer.MAX_VALUE;

  private OptionValidator() {}

  /** Runs the checks that do not depend on the number of ranks. */
  static void check(PerfOptions o) {
    checkRanges(o);
    checkApplicable(o);
    if (o.minBytes > o.maxBytes) {
      throw new IllegalArgumentException(
          "-b (--minbytes) is %d; expected at most -e (--maxbytes), which is %d"
              .formatted(o.minBytes, o.maxBytes));
    }
    if (o.stepFactor <= 1 && o.stepBytes == 0) {
      throw new IllegalArgumentException("-i (--stepbytes) is 0; expected at least 1, or -f");
    }
    if (o.jsonFile != null && !o.jsonFile.toString().endsWith(".json")) {
      throw new IllegalArgumentException(
          "-J (--output_file) is " + o.jsonFile + "; expected a name that ends in .json");
    }
    for (PerfType type : o.types()) {
      if (o.buffers == BufferKind.ARRAY
          && TestBuffers.capacity(o, type) > BufferKind.MAX_ARRAY_LENGTH) {
        throw new IllegalArgumentException(
            "-e (--maxbytes) is %d, but an array holds at most %d elements of %s; choose another kind of --buffers"
                .formatted(o.maxBytes, BufferKind.MAX_ARRAY_LENGTH, type));
      }
    }
  }

  static void checkRanks(PerfOptions o, int ranks) {
    checkRange("-r (--root)", o.root, PerfOptions.ALL_ROOTS, ranks - 1);
    if (o.collective == PerfCollective.HYPERCUBE && Integer.bitCount(ranks) != 1) {
      throw new IllegalArgumentException(
          "hypercube has " + ranks + " ranks; expected a power of two");
    }
  }

  static void refuseIf(boolean condition, String flag, String reason) {
    if (condition) {
      throw new IllegalArgumentException(flag + " cannot apply: " + reason);
    }
  }

  private static void checkRanges(PerfOptions o) {
    checkRange("-t (--nthreads)", o.threads, 1, MAX_RANKS_PER_PROCESS);
    checkRange("-g (--ngpus)", o.gpus, 1, MAX_RANKS_PER_PROCESS / o.threads);
    checkRange("-f (--stepfactor)", o.stepFactor, 0, UNLIMITED);
    checkRange(
        "-n (--iters)",
        o.iterations,
        1,
        o.perIteration == 1 || o.graphLaunches > 0 ? MAX_STORED_COUNT : UNLIMITED);
    checkRange("-m (--agg_iters)", o.callsPerIteration, 1, MAX_STORED_COUNT);
    checkRange("-w (--warmup_iters)", o.warmUpCalls, 0, UNLIMITED);
    checkRange("-N (--run_cycles)", o.cycles, 0, UNLIMITED);
    checkRange("-c (--check)", o.checks, 0, UNLIMITED);
    checkRange("-z (--blocking)", o.blocking, 0, 3);
    checkRange("-a (--average)", o.average, 0, 3);
    checkRange("-p (--parallel_init)", o.parallelInit, 0, 1);
    checkRange("-y (--stream_null)", o.defaultStream, 0, 1);
    checkRange("-T (--timeout)", o.timeoutSeconds, 0, UNLIMITED);
    checkRange("-G (--cudagraph)", o.graphLaunches, 0, UNLIMITED);
    checkRange("-C (--report_cputime)", o.cpuTime, 0, 1);
    checkRange("-S (--report_timestamps)", o.timestamps, 0, 1);
    checkRange("-u (--unalign)", o.unalign, 0, UNLIMITED);
    checkRange("-I (--per_iter_timing)", o.perIteration, 0, 1);
    checkRange("-K (--per_iter_skip)", o.skippedIterations, 0, o.iterations - 1);
  }

  private static void checkApplicable(PerfOptions o) {
    String noDeviceApi = "jccl has no device-side API";
    refuseIf(
        o.graphLaunches > 0 && (o.blocking != 0 || o.perIteration == 1),
        "-G (--cudagraph)",
        "-z and -I wait for each iteration, but a graph contains all iterations");
    refuseIf(
        o.graphLaunches > 0 && o.defaultStream == 1,
        "-G (--cudagraph)",
        "the default stream, which -y asks for, cannot be captured");
    refuseIf(
        o.register != 0,
        "-R (--local_register)",
        "jccl registers no buffers; --buffers shared gives memory that peers read in place");
    refuseIf(o.ctaPolicy != 0, "-x (--cta_policy)", "jccl has only one CTA policy");
    refuseIf(o.deviceImplementation != 0, "-D (--device_implementation)", noDeviceApi);
    refuseIf(o.deviceCtas != 16, "-V (--device_cta_count)", noDeviceApi);
    refuseIf(o.memoryReport != 0, "-M (--memory)", "jccl does not measure the GPU memory in use");
    refuseIf(
        !o.ops().equals(List.of(PerfOp.SUM)) && !o.collective.reduces(),
        "-o (--op)",
        o.collective + " is not a reduction");
    refuseIf(o.root != 0 && !o.collective.hasRoot(), "-r (--root)", o.collective + " has no root");
    refuseIf(
        o.callsPerIteration > 1 && o.collective == PerfCollective.HYPERCUBE,
        "-m (--agg_iters)",
        "each step of hypercube depends on the previous step, so the steps cannot be in one group");
    refuseIf(
        o.skippedIterations > 0 && o.perIteration == 0, "-K (--per_iter_skip)", "it needs -I 1");
    refuseIf(
        o.cycles == 0 && (o.json || o.jsonFile != null),
        "-N (--run_cycles) 0",
        "JSON is written at the end of the run, and this run never ends");
  }

  static void checkRange(String flag, int value, int min, int max) {
    if (value < min || value > max) {
      String range = max == UNLIMITED ? "at least " + min : min + " to " + max;
      throw new IllegalArgumentException(flag + " is " + value + "; expected " + range);
    }
  }
}
