package io.jccl.cli.perf;

import java.util.List;

/**
 * Validates the options of {@code jccl perf}. Invalid options throw {@link
 * IllegalArgumentException}.
 */
final class OptionValidator {
  private static final int MOST_RANKS_PER_PROCESS = 1024;

  /** Limits the counts that cost memory: the calls in a group, and the iterations with -I or -G. */
  private static final int MOST_KEPT = 1_000_000;

  private static final int ANY = Integer.MAX_VALUE;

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
          && TestBuffers.capacity(o, type) > BufferKind.LONGEST_ARRAY) {
        throw new IllegalArgumentException(
            "-e (--maxbytes) is %d, but an array holds at most %d elements of %s; choose another kind of --buffers"
                .formatted(o.maxBytes, BufferKind.LONGEST_ARRAY, type));
      }
    }
  }

  static void checkRanks(PerfOptions o, int ranks) {
    within("-r (--root)", o.root, PerfOptions.EVERY_ROOT, ranks - 1);
    if (o.collective == PerfCollective.HYPERCUBE && Integer.bitCount(ranks) != 1) {
      throw new IllegalArgumentException(
          "hypercube has " + ranks + " ranks; expected a power of two");
    }
  }

  static void refuseIf(boolean given, String flag, String reason) {
    if (given) {
      throw new IllegalArgumentException(flag + " cannot apply: " + reason);
    }
  }

  private static void checkRanges(PerfOptions o) {
    within("-t (--nthreads)", o.threads, 1, MOST_RANKS_PER_PROCESS);
    within("-g (--ngpus)", o.gpus, 1, MOST_RANKS_PER_PROCESS / o.threads);
    within("-f (--stepfactor)", o.stepFactor, 0, ANY);
    within(
        "-n (--iters)",
        o.iterations,
        1,
        o.perIteration == 1 || o.graphLaunches > 0 ? MOST_KEPT : ANY);
    within("-m (--agg_iters)", o.callsPerIteration, 1, MOST_KEPT);
    within("-w (--warmup_iters)", o.warmUpCalls, 0, ANY);
    within("-N (--run_cycles)", o.cycles, 0, ANY);
    within("-c (--check)", o.checks, 0, ANY);
    within("-z (--blocking)", o.blocking, 0, 3);
    within("-a (--average)", o.average, 0, 3);
    within("-p (--parallel_init)", o.parallelInit, 0, 1);
    within("-y (--stream_null)", o.defaultStream, 0, 1);
    within("-T (--timeout)", o.timeoutSeconds, 0, ANY);
    within("-G (--cudagraph)", o.graphLaunches, 0, ANY);
    within("-C (--report_cputime)", o.cpuTime, 0, 1);
    within("-S (--report_timestamps)", o.timestamps, 0, 1);
    within("-u (--unalign)", o.unalign, 0, ANY);
    within("-I (--per_iter_timing)", o.perIteration, 0, 1);
    within("-K (--per_iter_skip)", o.skippedIterations, 0, o.iterations - 1);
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

  static void within(String flag, int value, int least, int most) {
    if (value < least || value > most) {
      String range = most == ANY ? "at least " + least : least + " to " + most;
      throw new IllegalArgumentException(flag + " is " + value + "; expected " + range);
    }
  }
}
