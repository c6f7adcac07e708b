package io.jccl.cli.logs;

import io.jccl.cli.explain.Line;
import java.util.Optional;
import java.util.function.Predicate;
import java.util.regex.MatchResult;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * What NCCL or jccl logged in one call, or a line that another program printed.
 *
 * @param lead what came before the level, which ends with who logged it
 * @param isTorn whether another message follows in the same line, whose lead then ends the text
 */
record LogMessage(Line line, String lead, Level level, String text, boolean isTorn) {
  enum Level {
    INFO,
    WARN,
    FOREIGN
  }

  /** Who logged a message. */
  record Origin(String host, long pid, int device) {
    /** NCCL cuts a host's name at its first dot. */
    String process() {
      return host.split("\\.", 2)[0] + ":" + pid;
    }
  }

  private static final int LONGEST_LEAD = 250;
  private static final int LONGEST_TEXT = 8000;
  private static final int TAG_LENGTH = "NCCL INFO ".length();
  private static final Pattern ORIGIN =
      Pattern.compile("(?<![\\w.-])([\\w.-]++):(\\d{1,9}):\\d++ \\[(-?\\d{1,4})\\] ");

  /** Gives {@code taker} the messages of a line. True if it understood one. */
  static boolean split(Line line, Predicate<LogMessage> taker) {
    String all = line.text();
    int tag = nextTag(all, 0);
    if (tag < 0) {
      return taker.test(new LogMessage(line, "", Level.FOREIGN, part(all, 0, all.length()), false));
    }
    boolean isUnderstood = false;
    for (int from = 0; tag >= 0; ) {
      String lead = all.substring(Math.max(from, tag - LONGEST_LEAD), tag);
      Level level = all.startsWith("NCCL WARN", tag) ? Level.WARN : Level.INFO;
      from = tag + TAG_LENGTH;
      tag = nextTag(all, from);
      isUnderstood |=
          taker.test(
              new LogMessage(
                  line, lead, level, part(all, from, tag < 0 ? all.length() : tag), tag >= 0));
    }
    return isUnderstood;
  }

  private static int nextTag(String all, int from) {
    int tag = all.indexOf("NCCL ", from);
    while (tag >= 0 && !all.startsWith("NCCL INFO ", tag) && !all.startsWith("NCCL WARN ", tag)) {
      tag = all.indexOf("NCCL ", tag + 1);
    }
    return tag;
  }

  private static String part(String all, int from, int to) {
    return all.substring(from, Math.min(to, from + LONGEST_TEXT));
  }

  Optional<Origin> origin() {
    return lastOrigin()
        .map(o -> new Origin(o.group(1), Long.parseLong(o.group(2)), Integer.parseInt(o.group(3))));
  }

  private Optional<MatchResult> lastOrigin() {
    MatchResult last = null;
    for (Matcher origin = ORIGIN.matcher(lead); origin.find(); ) {
      last = origin.toMatchResult();
    }
    return Optional.ofNullable(last);
  }

  /** The first group of a pattern in the text. */
  Optional<String> find(Pattern pattern) {
    Matcher matcher = pattern.matcher(text);
    return matcher.find() ? Optional.of(matcher.group(1)) : Optional.empty();
  }

  /** As evidence, without a launcher's prefix. */
  Line quoted() {
    String who = lastOrigin().map(origin -> lead.substring(origin.start())).orElse("");
    return line.with(level == Level.FOREIGN ? text : who + "NCCL " + level + " " + text).quoted();
  }

  /** Without the whole line, which may be long. */
  LogMessage kept() {
    return new LogMessage(line.with(""), lead, level, text, isTorn);
  }
}
