package io.jccl.cli.results;

import io.jccl.cli.explain.Line;
import io.jccl.net.BootstrapHandle;
import java.util.List;
import java.util.Optional;
import java.util.regex.MatchResult;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Parses the text output of nccl-tests in one file. Any part of a run may be missing, lines may
 * have any prefix, and other output may come between them.
 */
public final class TableReader {
  private static final int LONGEST = 2000;
  private static final Pattern TOOL = Pattern.compile("(nccl-tests|jccl) version ([\\d.]{1,20})");
  private static final Pattern BANNER =
      Pattern.compile("nThread \\d+ nGpus \\d+ minBytes \\d+ maxBytes (\\d{1,18})");
  private static final Pattern SEAT =
      Pattern.compile(
          "Rank (\\d{1,7})(?: Group (\\d{1,9}))?(?: Pid (\\d{1,18}))? on (\\S{1,255})"
              + " device (-?\\d{1,4}) \\[([^\\]]{0,40})\\] ?(.{0,80})");
  private static final Pattern VERDICT = Pattern.compile("Out of bounds values ?: ?(\\d+)");
  private static final Pattern AVERAGE = Pattern.compile("Avg bus bandwidth ?: ?(\\S*)");

  private final BenchmarkStore store;
  private final LaunchEvidence launch = new LaunchEvidence();
  private @Nullable BenchmarkRun run;
  private @Nullable ColumnLayout columns;
  private @Nullable RowParser open;
  private @Nullable String nextTool;

  public TableReader(BenchmarkStore store) {
    this.store = store;
  }

  /** Consumes a line, and returns true if it is part of a run. */
  public boolean read(Line line) {
    if (store.isFull()) {
      return false;
    }
    RowParser begun = RowParser.begin(line);
    if (begun != null) {
      closeRow();
      open = begun;
    } else if (open == null || !open.resume(line.text())) {
      return line.text().length() <= LONGEST && readComment(line);
    }
    boolean isRow = run != null || open.row(columns).isPresent();
    if (open.isWhole(columns)) {
      closeRow();
    }
    return isRow;
  }

  /** Called after the file's last line. */
  public void end() {
    closeRow();
  }

  private void closeRow() {
    RowParser cells = open;
    open = null;
    if (cells != null) {
      Optional<Row> row = cells.row(columns);
      row.ifPresent(this::add);
      if (run != null && !run.hasEnded) {
        run.stalled = row.isEmpty() ? cells.line() : null;
      }
    }
  }

  private void add(Row row) {
    BenchmarkRun current = run;
    if (current == null || (current.hasEnded && !launch.isRunning()) || startsOver(current, row)) {
      current = begin(row.line());
    }
    store.add(current, row);
  }

  /**
   * Whether a drop in size starts a new run. That applies only to a run without a banner: a run
   * with one ends at its footer, and may repeat its sizes.
   */
  private static boolean startsOver(BenchmarkRun run, Row row) {
    return run.banner == null
        && !run.rows.isEmpty()
        && row.bytes() < run.rows.getLast().bytes()
        && row.series().equals(run.rows.getFirst().series());
  }

  private boolean readComment(Line line) {
    String text = line.text();
    launch.read(line);
    if (text.contains(" version ") && text.contains("test")) {
      find(TOOL, text).ifPresent(tool -> nextTool = tool.group(1) + " " + tool.group(2));
    }
    if (text.contains("Test ") && text.contains(" failure ")) {
      launch.fail();
    }
    Optional<ColumnLayout> heads = ColumnLayout.named(text);
    heads.ifPresent(named -> heads(line, named));
    return heads.isPresent()
        || on(line, "nThread ", BANNER, this::banner)
        || on(line, " device ", SEAT, this::seat)
        || on(line, "Out of bounds", VERDICT, this::verdict)
        || on(line, "Avg bus", AVERAGE, this::footer);
  }

  private boolean on(Line line, String mark, Pattern pattern, Taker taker) {
    Optional<MatchResult> found =
        line.text().contains(mark) ? find(pattern, line.text()) : Optional.empty();
    if (found.isPresent()) {
      closeRow();
      taker.take(line, found.get());
    }
    return found.isPresent();
  }

  private interface Taker {
    void take(Line line, MatchResult found);
  }

  private void banner(Line line, MatchResult found) {
    Line banner = line.with(line.text().substring(found.start())).quoted();
    BenchmarkRun current = run;
    if (current == null
        || !current.rows.isEmpty()
        || !launch.isRunning()
        || current.banner == null
        || !current.banner.text().equals(banner.text())) {
      current = begin(line);
      current.banner = banner;
      current.maxBytes = Long.parseLong(found.group(1));
      columns = null;
    } else if (current.seats.isEmpty()) {
      current.unjoined = List.of(current.banner, banner);
    }
    launch.start(current, line);
  }

  private void seat(Line line, MatchResult found) {
    int rank = Integer.parseInt(found.group(1));
    if (rank < BootstrapHandle.MAX_RANKS) {
      ListedRank seat =
          new ListedRank(
              rank,
              found.group(2) == null ? 0 : Integer.parseInt(found.group(2)),
              found.group(3) == null ? 0 : Long.parseLong(found.group(3)),
              found.group(4),
              Integer.parseInt(found.group(5)),
              found.group(6),
              found.group(7));
      store.add(beforeRows(line), seat, line);
    }
  }

  private void heads(Line line, ColumnLayout named) {
    closeRow();
    beforeRows(line).heads = line.quoted();
    columns = named;
  }

  /** Returns the run that a device or header line belongs to, and starts a new run if needed. */
  private BenchmarkRun beforeRows(Line line) {
    return run != null && (run.rows.isEmpty() || launch.overlaps()) ? run : begin(line);
  }

  private void verdict(Line line, MatchResult found) {
    if (!found.group(1).equals("0")) {
      (run == null ? begin(line) : run).failedCheck = line.with(found.group());
    }
  }

  private void footer(Line line, MatchResult found) {
    BenchmarkRun current = run == null ? begin(line) : run;
    double average = Row.number(found.group(1));
    current.averageBusbw = Double.isNaN(average) ? null : average;
    launch.finish(current, line);
    current.hasEnded = true;
    current.stalled = null;
  }

  private BenchmarkRun begin(Line line) {
    BenchmarkRun next = store.begin(line);
    next.tool = nextTool;
    nextTool = null;
    launch.describe(next);
    run = next;
    return next;
  }

  private static Optional<MatchResult> find(Pattern pattern, String text) {
    Matcher matcher = pattern.matcher(text);
    return matcher.find() ? Optional.of(matcher) : Optional.empty();
  }
}
