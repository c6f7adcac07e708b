package io.jccl.cli.results;

import static java.util.Comparator.comparingDouble;

import io.jccl.cli.explain.Finding;
import io.jccl.cli.explain.Line;
import io.jccl.cli.text.Units;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.Stream;

/** Finds the problems of a benchmark run that do not depend on the capacity of its links. */
public final class BenchmarkChecks {
  private static final int MAX_CITED = 3;

  private BenchmarkChecks() {}

  public static List<Finding> of(BenchmarkRun run) {
    return Stream.of(
            wrongValues(run),
            unjoinedProcesses(run),
            unfinished(run),
            unreadable(run),
            BandwidthDip.findDeepest(run),
            singleRank(run),
            sharedGpu(run))
        .flatMap(Optional::stream)
        .toList();
  }

  private static Optional<Finding> wrongValues(BenchmarkRun run) {
    List<Row> wrong = run.rows.stream().filter(Row::isWrong).toList();
    if (wrong.isEmpty() && run.failedCheck == null) {
      return Optional.empty();
    }
    String text =
        wrong.isEmpty()
            ? "The test's check found wrong values."
            : "Values were wrong in %s, first at %s."
                .formatted(Units.count(wrong.size(), "row"), Units.bytes(wrong.getFirst().bytes()));
    Stream<Row> cited =
        wrong.isEmpty()
            ? run.rows.stream()
                .filter(row -> errorOf(row) > 0)
                .max(comparingDouble(BenchmarkChecks::errorOf))
                .stream()
            : wrong.stream().limit(MAX_CITED);
    return Optional.of(
        Finding.error("wrong-values", text)
            .withEvidence(
                Stream.concat(cited.map(Row::line), Stream.ofNullable(run.failedCheck)).toList())
            .withAdvice(
                "Data is damaged on its way: by peer-to-peer copies through an IOMMU or ACS, by"
                    + " GPUDirect RDMA, or by a failing GPU, link or memory.",
                "Do not train on this set-up. Repeat with NCCL_P2P_DISABLE=1, then with"
                    + " NCCL_NET_GDR_LEVEL=LOC, to see which path it is, and look for Xid errors in"
                    + " dmesg."));
  }

  private static double errorOf(Row row) {
    return Objects.requireNonNullElse(row.error(), 0.0);
  }

  private static Optional<Finding> unjoinedProcesses(BenchmarkRun run) {
    if (run.unjoinedEvidence.isEmpty()) {
      return Optional.empty();
    }
    return Optional.of(
        Finding.warning(
                "unjoined",
                "Several processes each ran a test of their own, so nothing was measured between"
                    + " them.")
            .withEvidence(run.unjoinedEvidence)
            .withAdvice(
                "nccl-tests was built without MPI, or with another MPI than the launcher's.",
                "Build it with make clean && make MPI=1 MPI_HOME=…, and start it with that MPI's"
                    + " mpirun, or with srun --mpi=pmix. A joined run lists each rank once."));
  }

  /** Reports output that stops early. Pasted output that lacks only the footer is not reported. */
  private static Optional<Finding> unfinished(BenchmarkRun run) {
    long largest = run.rows.stream().mapToLong(Row::bytes).max().orElse(0);
    boolean isShort = run.banner != null && largest <= run.maxBytes / 2;
    if (run.hasEnded || !(isShort || run.unfinishedRow != null)) {
      return Optional.empty();
    }
    String where = run.rows.isEmpty() ? "before its first row" : "after " + Units.bytes(largest);
    Line last = run.rows.isEmpty() ? run.first : run.rows.getLast().line();
    return Optional.of(
        Finding.warning("run-unfinished", "The test's output stops " + where + ".")
            .withEvidence(List.of(Objects.requireNonNullElse(run.unfinishedRow, last)))
            .withAdvice(
                "The test hung or died there, or the rest was not saved.",
                "Run it again with NCCL_DEBUG=INFO, and give the output of all ranks, standard"
                    + " error too."));
  }

  private static Optional<Finding> unreadable(BenchmarkRun run) {
    String text =
        "No row of this table can be read. Expected rows as the test prints them, with decimal"
            + " points, and with spaces between the cells.";
    return Optional.ofNullable(run.header)
        .filter(_ -> run.hasEnded && run.rows.isEmpty())
        .map(header -> Finding.warning("unreadable-table", text).withEvidence(List.of(header)));
  }

  private static Optional<Finding> singleRank(BenchmarkRun run) {
    String text =
        "With one rank no data crosses a link, and most collectives show a bus bandwidth of 0. Use"
            + " -g, or mpirun and a build with MPI=1.";
    return Optional.of(Finding.info("one-rank", text))
        .filter(_ -> run.ranks().orElse(0) == 1 && run.unjoinedEvidence.isEmpty());
  }

  private static Optional<Finding> sharedGpu(BenchmarkRun run) {
    String text = "Ranks share a GPU and take turns on it, so the figures say little about links.";
    return Optional.of(Finding.info("shared-gpu", text)).filter(_ -> run.sharesGpus());
  }
}
