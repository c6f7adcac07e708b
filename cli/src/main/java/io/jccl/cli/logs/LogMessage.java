package io.jccl.cli.logs;

import io.jccl.cli.explain.Line;
import java.util.Optional;
import java.util.function.Predicate;
import java.util.regex.MatchResult;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * One message that NCCL or jccl logged, or a line that another program printed.
 *
 * @param prefix the text before the level, which ends with the host, process and device
 * @param isInterleaved whether another message follows on the same line, in which case the text
 *     ends with that message's prefix
 */
record LogMessage(Line line, String prefix, Level level, String text, boolean isInterleaved) {
  enum Level {
    INFO,
    WARN,
    NONE
  }

  /** The host, process and device that logged a message. */
  record Origin(String host, long pid, int device) {
    /**
     * Returns a key for the process. It uses the short host name, because NCCL cuts the name at the
     * first dot.
     */
    String process() {
      return host.split("\\.", 2)[0] + ":" + pid;
    }
  }

  private static final int MAX_PREFIX_LENGTH = 250;
  private static final int MAX_TEXT_LENGTH = 8000;
  private static final int TAG_LENGTH = "NCCL INFO ".length();
  private static final Pattern ORIGIN =
      Pattern.compile("(?<![\\w.-])([\\w.-]++):(\\d{1,9}):\\d++ \\[(-?\\d{1,4})\\] ");

  /** Passes each message of a line to {@code consumer}, and returns true if it recognized any. */
  static boolean split(Line line, Predicate<LogMessage> consumer) {
    String all = line.text();
    int tag = nextTag(all, 0);
    if (tag < 0) {
      return consumer.test(
          new LogMessage(line, "", Level.NONE, boundedSubstring(all, 0, all.length()), false));
    }
    boolean isRecognized = false;
    for (int from = 0; tag >= 0; ) {
      String prefix = all.substring(Math.max(from, tag - MAX_PREFIX_LENGTH), tag);
      Level level = all.startsWith("NCCL WARN", tag) ? Level.WARN : Level.INFO;
      from = tag + TAG_LENGTH;
      tag = nextTag(all, from);
      isRecognized |=
          consumer.test(
              new LogMessage(
                  line,
                  prefix,
                  level,
                  boundedSubstring(all, from, tag < 0 ? all.length() : tag),
                  tag >= 0));
    }
    return isRecognized;
  }

  private static int nextTag(String all, int from) {
    int tag = all.indexOf("NCCL ", from);
    while (tag >= 0 && !all.startsWith("NCCL INFO ", tag) && !all.startsWith("NCCL WARN ", tag)) {
      tag = all.indexOf("NCCL ", tag + 1);
    }
    return tag;
  }

  private static String boundedSubstring(String all, int from, int to) {
    return all.substring(from, Math.min(to, from + MAX_TEXT_LENGTH));
  }

  Optional<Origin> origin() {
    return lastOrigin()
        .map(o -> new Origin(o.group(1), Long.parseLong(o.group(2)), Integer.parseInt(o.group(3))));
  }

  private Optional<MatchResult> lastOrigin() {
    MatchResult last = null;
    for (Matcher origin = ORIGIN.matcher(prefix); origin.find(); ) {
      last = origin.toMatchResult();
    }
    return Optional.ofNullable(last);
  }

  /** Returns the first group of the pattern's first match in the text. */
  Optional<String> find(Pattern pattern) {
    Matcher matcher = pattern.matcher(text);
    return matcher.find() ? Optional.of(matcher.group(1)) : Optional.empty();
  }

  /** Returns the message as evidence for a finding, without any launcher's prefix. */
  Line quoted() {
    String who = lastOrigin().map(origin -> prefix.substring(origin.start())).orElse("");
    return line.withText(level == Level.NONE ? text : who + "NCCL " + level + " " + text).quoted();
  }

  /** Returns a copy that does not retain the whole input line, which may be long. */
  LogMessage compactCopy() {
    return new LogMessage(line.withText(""), prefix, level, text, isInterleaved);
  }
}
