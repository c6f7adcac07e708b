package io.jccl.cli.logs;

import io.jccl.cli.explain.Finding;
import io.jccl.cli.explain.Finding.Severity;
import io.jccl.cli.explain.Line;
import io.jccl.cli.logs.LogMessage.Origin;
import io.jccl.cli.text.RankNames;
import java.util.BitSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Tracks which ranks started and finished init, according to a log. NCCL logs the start since
 * version 2.18.
 */
final class InitProgress {
  private static final int MAX_RANKS = 1 << 18;
  private static final int MAX_PENDING = 20_000;
  private static final int MAX_CITED = 3;
  private static final Pattern RANK =
      Pattern.compile("comm (\\S{1,80} rank (\\d{1,6})) n[rR]anks (\\d{1,6}) ");

  private record Start(int rank, int size, Line line) {}

  /** The inits that started and have not finished, keyed by communicator and rank. */
  private final Map<String, Start> pending = new LinkedHashMap<>();

  /** The processes that started to set up and have no rank that finished init. */
  private final Map<String, Line> unfinishedProcesses = new LinkedHashMap<>();

  /**
   * The size of the largest communicator, or 0 if unknown. The next two sets hold ranks of that
   * communicator.
   */
  private int size;

  private final BitSet seen = new BitSet();
  private final BitSet ready = new BitSet();

  /** The ranks that finished init in any communicator. */
  private final BitSet finished = new BitSet();

  private boolean hasDuplicateRanks;

  /** The number of "Init COMPLETE" messages whose rank was lost to interleaved output. */
  private int unattributedCompletions;

  void read(LogMessage message) {
    String text = message.text();
    boolean starts = text.contains("Init START");
    boolean finishes = text.contains("Init COMPLETE");
    if (!starts && !finishes && !text.contains("Destroy COMPLETE") && !text.contains(" nNodes ")) {
      return;
    }
    Matcher found = RANK.matcher(text);
    if (!found.find()) {
      unattributedCompletions += finishes ? 1 : 0;
      return;
    }
    int rank = Integer.parseInt(found.group(2));
    int ranks = Integer.parseInt(found.group(3));
    if (rank >= ranks || ranks > MAX_RANKS) {
      return;
    }
    recordRank(rank, ranks);
    if (starts && pending.size() < MAX_PENDING) {
      pending.computeIfAbsent(found.group(1), _ -> new Start(rank, ranks, message.quoted()));
    } else if (text.contains(" COMPLETE")) {
      pending.remove(found.group(1));
      message.origin().map(Origin::process).ifPresent(unfinishedProcesses::remove);
      hasDuplicateRanks |= finishes && finished.get(rank);
      finished.set(rank);
      if (ranks == size) {
        ready.set(rank);
      }
    }
  }

  /** Records that the log mentions a rank of a communicator with {@code ranks} ranks. */
  void recordRank(int rank, int ranks) {
    growTo(ranks);
    if (ranks == size) {
      seen.set(rank);
    }
  }

  private void growTo(int ranks) {
    if (ranks > size) {
      size = ranks;
      seen.clear();
      ready.clear();
    }
  }

  /** Records a message that a process logs early in its first init. */
  void recordSetup(Origin origin, LogMessage message) {
    if (unfinishedProcesses.size() < MAX_PENDING) {
      unfinishedProcesses.computeIfAbsent(origin.process(), _ -> message.quoted());
    }
  }

  /** Whether this log and the other may come from the same job. */
  boolean mayBeSameJob(InitProgress other) {
    return size == 0 || other.size == 0 || (size == other.size && !seen.intersects(other.seen));
  }

  void merge(InitProgress other) {
    growTo(other.size);
    seen.or(other.seen);
    ready.or(other.ready);
    pending.putAll(other.pending);
    unfinishedProcesses.putAll(other.unfinishedProcesses);
    hasDuplicateRanks |= other.hasDuplicateRanks;
    unattributedCompletions += other.unattributedCompletions;
  }

  Optional<Integer> size() {
    return Optional.of(size).filter(known -> known > 0);
  }

  int ready() {
    return ready.cardinality();
  }

  /** Whether a rank finished init twice, which suggests that the log covers several jobs. */
  boolean hasDuplicateRanks() {
    return hasDuplicateRanks;
  }

  /**
   * Reports the ranks that started init and did not finish. A rank that logged nothing is no
   * evidence, because it may have finished.
   */
  Optional<Finding> unfinished(Severity severity) {
    if (pending.size() > unattributedCompletions) {
      return Optional.of(startedButUnfinished(severity));
    }
    BitSet missing = RankNames.complement(ready, size);
    if (ready.isEmpty()
        || missing.cardinality() <= unattributedCompletions
        || unfinishedProcesses.size() <= unattributedCompletions) {
      return Optional.empty();
    }
    String text =
        "Init finished on %s of %d, but the log does not show it finishing on %s."
            .formatted(RankNames.name(ready), size, RankNames.name(missing));
    return Optional.of(finding(severity, text, List.copyOf(unfinishedProcesses.values())));
  }

  private Finding startedButUnfinished(Severity severity) {
    int ranks = pending.values().iterator().next().size();
    List<Start> starts = pending.values().stream().filter(start -> start.size() == ranks).toList();
    String text =
        "Init began and never finished on %s of %d."
            .formatted(RankNames.name(starts.stream().map(Start::rank).toList()), ranks);
    BitSet absent = RankNames.complement(seen, size);
    if (ranks == size && !absent.isEmpty()) {
      text += " The log does not show %s starting init.".formatted(RankNames.name(absent));
    }
    return finding(severity, text, starts.stream().map(Start::line).toList());
  }

  private static Finding finding(Severity severity, String text, List<Line> lines) {
    return Finding.of("init-unfinished", severity, text)
        .withEvidence(lines.stream().limit(MAX_CITED).toList())
        .withAdvice(
            "Init waits for all ranks. One never started, died, or cannot be reached; or the log"
                + " was cut.",
            "Look at any rank that did not begin, and at the last lines of those that did not"
                + " finish. Check the world size, NCCL_SOCKET_IFNAME and the firewall.");
  }
}
