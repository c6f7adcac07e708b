package io.jccl.settings;

import java.util.ArrayList;
import java.util.List;

/** A list in NCCL's syntax: comma-separated words. A leading {@code ^} means all but these. */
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

  /** Returns the list without the words that are not {@code known}; empty if no word remains. */
  static String repair(String text, List<String> known) {
    List<String> kept = new ArrayList<>();
    boolean excluded = text.strip().startsWith("^");
    for (String word : (excluded ? text.replace('^', ',') : text).split("[,\\s]+", -1)) {
      known.stream().filter(word::equalsIgnoreCase).forEach(kept::add);
    }
    return kept.isEmpty() ? "" : (excluded ? "^" : "") + String.join(",", kept);
  }

  /** Returns the {@code known} names that the list selects, in their own order and spelling. */
  List<String> select(List<String> known) {
    List<String> listed = words.stream().map(word -> canonicalName(word, known)).toList();
    return known.stream().filter(name -> listed.contains(name) != excluded).toList();
  }

  /** Returns the {@code known} name that equals a word, ignoring case. Throws if there is none. */
  static String canonicalName(String word, List<String> known) {
    for (String name : known) {
      if (name.equalsIgnoreCase(word)) {
        return name;
      }
    }
    throw new SettingSyntaxException("'" + word + "' is none of " + String.join(", ", known));
  }
}
