package io.jccl.settings;

import java.util.ArrayList;
import java.util.List;

/** NCCL's way to write a list: words between commas, which a leading {@code ^} turns around. */
record CommaList(boolean excluded, List<String> words) {
  static CommaList parse(String text) {
    String list = text.strip();
    boolean excluded = list.startsWith("^");
    List<String> words = new ArrayList<>();
    for (String word : list.substring(excluded ? 1 : 0).split(",", -1)) {
      if (!word.isBlank()) {
        words.add(word.strip());
      }
    }
    if (words.isEmpty()) {
      throw new SettingSyntaxException("a list is empty");
    }
    return new CommaList(excluded, List.copyOf(words));
  }

  /** A list without the words that are not {@code known}; empty if it has no others. */
  static String repair(String text, List<String> known) {
    List<String> kept = new ArrayList<>();
    boolean excluded = text.strip().startsWith("^");
    for (String word : (excluded ? text.replace('^', ',') : text).split("[,\\s]+", -1)) {
      known.stream().filter(word::equalsIgnoreCase).forEach(kept::add);
    }
    return kept.isEmpty() ? "" : (excluded ? "^" : "") + String.join(",", kept);
  }

  /** Those of the {@code known} names that the list leaves, in their order and spelling. */
  List<String> among(List<String> known) {
    List<String> listed = words.stream().map(word -> spelling(word, known)).toList();
    return known.stream().filter(name -> listed.contains(name) != excluded).toList();
  }

  /** The one of the {@code known} names that a word, in any case, stands for. */
  static String spelling(String word, List<String> known) {
    for (String name : known) {
      if (name.equalsIgnoreCase(word)) {
        return name;
      }
    }
    throw new SettingSyntaxException("'" + word + "' is none of " + String.join(", ", known));
  }
}
