package io.jccl.cli.results;

import io.jccl.cli.explain.Line;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Tracks how the tests in one file were launched, to detect processes that never joined one job. In
 * a joined run only one process prints, so any sign that several printed shows that they ran
 * separately.
 */
final class LaunchEvidence {
  private static final Pattern TEST =
      Pattern.compile(
          "(?<![a-z])(all_reduce|all_gather|reduce_scatter|alltoallv?|broadcast|reduce|gather"
              + "|scatter|sendrecv|hypercube)(?=_perf)|(?<=jccl perf )[a-z_]{1,20}");
  private static final Pattern SEVERAL_PROCESSES =
      Pattern.compile("\\b(mpirun|mpiexec|srun)\\b.* (-np?|-N|--ntasks)[ =]?([2-9]|[1-9]\\d)");

  /**
   * Matches the tag of {@code mpirun --tag-output} or {@code srun --label} for any process but the
   * first.
   */
  private static final Pattern LATER_PROCESS =
      Pattern.compile(",[1-9]\\d*\\]<stdout>|^0*[1-9]\\d*: ");

  private @Nullable String collective;
  private @Nullable Line command;
  private @Nullable Line commandOfRun;
  private @Nullable BenchmarkRun previous;
  private @Nullable Line lastFooter;

  /** The number of tests that have printed their banner but not yet their footer. */
  private int running;

  /** Returns the collective that a command line or a program's name implies, or null. */
  static @Nullable String collectiveIn(String text) {
    Matcher test = TEST.matcher(text);
    return test.find() ? test.group() : null;
  }

  /** Records a launch command, or the line that names the test. */
  void read(Line line) {
    String text = line.text();
    if ((text.contains("_perf") || text.contains("jccl perf ")) && !text.contains("concluded")) {
      Matcher test = TEST.matcher(text);
      if (test.find()) {
        collective = test.group();
        if (SEVERAL_PROCESSES.matcher(text).region(0, test.start()).find()) {
          command = line.quoted();
        }
      }
    }
  }

  /** Attributes the preceding command and test name to a run that starts here. */
  void attachTo(BenchmarkRun run) {
    run.collective = collective;
    collective = null;
    commandOfRun = command;
    command = null;
  }

  void onBanner(BenchmarkRun run, Line banner) {
    running++;
    collective = null;
    if (LATER_PROCESS.matcher(banner.text()).find()) {
      run.unjoinedEvidence = List.of(banner.quoted());
    }
  }

  void onFailure() {
    running = 0;
  }

  void onFooter(BenchmarkRun run, Line footer) {
    running = Math.max(0, running - 1);
    if (run.banner != null && run.unjoinedEvidence.isEmpty()) {
      if (run.hasEnded && lastFooter != null) {
        run.unjoinedEvidence = List.of(lastFooter, footer.quoted());
      } else if (commandOfRun != null && isOneProcess(run)) {
        run.unjoinedEvidence = List.of(commandOfRun, run.banner);
      } else if (previous != null
          && previous.banner != null
          && areSingleRankRunsOfOneLaunch(previous, run)) {
        run.unjoinedEvidence = List.of(previous.banner, run.banner);
      }
    }
    previous = run;
    lastFooter = footer.quoted();
  }

  private static boolean isOneProcess(BenchmarkRun run) {
    return run.hosts() == 1
        && run.listedRanks().stream().map(ListedRank::pid).distinct().count() == 1
        && run.listedRanks().getFirst().pid() != 0
        && run.listedRanks.firstKey() == 0;
  }

  /**
   * Whether two consecutive single-rank runs look like processes of one launch. They need not
   * overlap, because a launcher may buffer each process's output until it exits.
   */
  private static boolean areSingleRankRunsOfOneLaunch(BenchmarkRun one, BenchmarkRun other) {
    return one.ranks().orElse(0) == 1
        && other.ranks().orElse(0) == 1
        && one.maxBytes == other.maxBytes
        && one.collective().equals(other.collective())
        && !one.listedRanks().equals(other.listedRanks());
  }

  boolean isRunning() {
    return running > 0;
  }

  boolean overlaps() {
    return running > 1;
  }
}
