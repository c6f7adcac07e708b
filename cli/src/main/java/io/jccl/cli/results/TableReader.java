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
  private static final int MAX_LINE_LENGTH = 2000;
  private static final Pattern TOOL = Pattern.compile("(nccl-tests|jccl) version ([\\d.]{1,20})");
  private static final Pattern BANNER =
      Pattern.compile("nThread \\d+ nGpus \\d+ minBytes \\d+ maxBytes (\\d{1,18})");
  private static final Pattern DEVICE_LINE =
      Pattern.compile(
          "Rank (\\d{1,7})(?: Group (\\d{1,9}))?(?: Pid (\\d{1,18}))? on (\\S{1,255})"
              + " device (-?\\d{1,4}) \\[([^\\]]{0,40})\\] ?(.{0,80})");
  private static final Pattern OUT_OF_BOUNDS = Pattern.compile("Out of bounds values ?: ?(\\d+)");
  private static final Pattern AVERAGE = Pattern.compile("Avg bus bandwidth ?: ?(\\S*)");

  private final BenchmarkStore store;
  private final LaunchEvidence launch = new LaunchEvidence();
  private @Nullable BenchmarkRun run;
  private @Nullable ColumnLayout columns;
  private @Nullable RowParser pendingRow;
  private @Nullable String nextTool;

  public TableReader(BenchmarkStore store) {
    this.store = store;
  }

  /** Consumes a line, and returns true if it is part of a run. */
  public boolean read(Line line) {
    if (store.isFull()) {
      return false;
    }
    RowParser newRow = RowParser.begin(line);
    if (newRow != null) {
      closeRow();
      pendingRow = newRow;
    } else if (pendingRow == null || !pendingRow.resume(line.text())) {
      return line.text().length() <= MAX_LINE_LENGTH && readComment(line);
    }
    boolean isRow = run != null || pendingRow.row(columns).isPresent();
    if (pendingRow.isComplete(columns)) {
      closeRow();
    }
    return isRow;
  }

  /** Called after the file's last line. */
  public void end() {
    closeRow();
  }

  private void closeRow() {
    RowParser cells = pendingRow;
    pendingRow = null;
    if (cells != null) {
      Optional<Row> row = cells.row(columns);
      row.ifPresent(this::add);
      if (run != null && !run.hasEnded) {
        run.unfinishedRow = row.isEmpty() ? cells.line() : null;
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
      launch.onFailure();
    }
    Optional<ColumnLayout> header = ColumnLayout.fromHeader(text);
    header.ifPresent(layout -> onHeader(line, layout));
    return header.isPresent()
        || handleIfMatches(line, "nThread ", BANNER, this::onBanner)
        || handleIfMatches(line, " device ", DEVICE_LINE, this::onDeviceLine)
        || handleIfMatches(line, "Out of bounds", OUT_OF_BOUNDS, this::onOutOfBounds)
        || handleIfMatches(line, "Avg bus", AVERAGE, this::onFooter);
  }

  private boolean handleIfMatches(Line line, String keyword, Pattern pattern, LineHandler handler) {
    Optional<MatchResult> found =
        line.text().contains(keyword) ? find(pattern, line.text()) : Optional.empty();
    if (found.isPresent()) {
      closeRow();
      handler.handle(line, found.get());
    }
    return found.isPresent();
  }

  private interface LineHandler {
    void handle(Line line, MatchResult found);
  }

  private void onBanner(Line line, MatchResult found) {
    Line banner = line.withText(line.text().substring(found.start())).quoted();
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
    } else if (current.listedRanks.isEmpty()) {
      current.unjoinedEvidence = List.of(current.banner, banner);
    }
    launch.onBanner(current, line);
  }

  private void onDeviceLine(Line line, MatchResult found) {
    int rank = Integer.parseInt(found.group(1));
    if (rank < BootstrapHandle.MAX_RANKS) {
      ListedRank listedRank =
          new ListedRank(
              rank,
              found.group(2) == null ? 0 : Integer.parseInt(found.group(2)),
              found.group(3) == null ? 0 : Long.parseLong(found.group(3)),
              found.group(4),
              Integer.parseInt(found.group(5)),
              found.group(6),
              found.group(7));
      store.add(runForPreamble(line), listedRank, line);
    }
  }

  private void onHeader(Line line, ColumnLayout layout) {
    closeRow();
    runForPreamble(line).header = line.quoted();
    columns = layout;
  }

  /** Returns the run that a device or header line belongs to, and starts a new run if needed. */
  private BenchmarkRun runForPreamble(Line line) {
    return run != null && (run.rows.isEmpty() || launch.overlaps()) ? run : begin(line);
  }

  private void onOutOfBounds(Line line, MatchResult found) {
    if (!found.group(1).equals("0")) {
      (run == null ? begin(line) : run).failedCheck = line.withText(found.group());
    }
  }

  private void onFooter(Line line, MatchResult found) {
    BenchmarkRun current = run == null ? begin(line) : run;
    double average = Row.number(found.group(1));
    current.averageBusbw = Double.isNaN(average) ? null : average;
    launch.onFooter(current, line);
    current.hasEnded = true;
    current.unfinishedRow = null;
  }

  private BenchmarkRun begin(Line line) {
    BenchmarkRun next = store.begin(line);
    next.tool = nextTool;
    nextTool = null;
    launch.attachTo(next);
    run = next;
    return next;
  }

  private static Optional<MatchResult> find(Pattern pattern, String text) {
    Matcher matcher = pattern.matcher(text);
    return matcher.find() ? Optional.of(matcher) : Optional.empty();
  }
}
