package io.jccl.cli.logs;

import io.jccl.cli.explain.Line;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.regex.Pattern;

/** How many messages of one kind there are, and the first few. */
final class MessageCount {
  private static final int MOST_KEPT = 4;

  private final List<LogMessage> first = new ArrayList<>();
  private long count;

  void add(LogMessage message) {
    count++;
    if (first.size() < MOST_KEPT) {
      first.add(message.kept());
    }
  }

  MessageCount and(MessageCount other) {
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

  /** The first group of a pattern, from a message whose end is sure. */
  Optional<String> find(Pattern pattern) {
    return first.stream()
        .filter(message -> !message.isTorn())
        .flatMap(message -> message.find(pattern).stream())
        .findFirst();
  }
}
