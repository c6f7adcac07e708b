package io.jccl.cli.logs;

import io.jccl.cli.explain.Line;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.regex.Pattern;

/** Counts the messages of one kind, and keeps the first few. */
final class MessageCount {
  private static final int MAX_KEPT = 4;

  private final List<LogMessage> first = new ArrayList<>();
  private long count;

  void add(LogMessage message) {
    count++;
    if (first.size() < MAX_KEPT) {
      first.add(message.compactCopy());
    }
  }

  MessageCount merge(MessageCount other) {
    other.first.forEach(this::add);
    count += other.count - other.first.size();
    return this;
  }

  long count() {
    return count;
  }

  List<LogMessage> messages() {
    return first;
  }

  List<Line> lines() {
    return first.stream().map(LogMessage::quoted).toList();
  }

  /**
   * Returns the first group of a pattern, from the first matching message that is not interleaved
   * with another.
   */
  Optional<String> find(Pattern pattern) {
    return first.stream()
        .filter(message -> !message.isInterleaved())
        .flatMap(message -> message.find(pattern).stream())
        .findFirst();
  }
}
