package io.jccl.settings;

import static java.util.stream.Collectors.joining;

import java.util.ArrayList;
import java.util.List;
import java.util.function.Predicate;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** The value of {@code NCCL_SOCKET_IFNAME}: {@code [^][=]a,b}. */
public record InterfaceNames(List<NamePattern> entries) {
  /** One name of the list, with the {@code ^} and {@code =} marks that apply to it. */
  public record NamePattern(boolean excluded, boolean exact, String name) {
    boolean matches(String candidate) {
      return exact ? candidate.equals(name) : candidate.startsWith(name);
    }

    private String marks() {
      return (excluded ? "^" : "") + (exact ? "=" : "");
    }
  }

  /** Matches the marks, a name and an optional port, in a list that is not well formed. */
  private static final Pattern LOOSE_ENTRY =
      Pattern.compile("([=^\\s]*)([^,;:\\s]*)(?:(:\\d{1,3})(?!\\d))?[^,;\\s]*");

  /** Parses a list. {@code hasPorts} is for lists of RDMA adapters, whose names may have a port. */
  static InterfaceNames parse(String text, boolean hasPorts) {
    boolean excluded = text.startsWith("^");
    boolean exact = text.startsWith("=", excluded ? 1 : 0);
    CommaList list = CommaList.parse(text.substring((excluded ? 1 : 0) + (exact ? 1 : 0)));
    // NCCL reads ^docker,^lo as excluding an interface named ^lo, which is never what the user
    // meant.
    if (list.excluded() || list.words().stream().anyMatch(word -> word.matches("[=^].*"))) {
      throw new SettingSyntaxException(
          "^ and = come once, in this order, and are for the whole list");
    }
    List<NamePattern> entries = new ArrayList<>();
    for (String word : list.words()) {
      // After the port, NCCL accepts a rail and a plane, which have no effect here.
      if (!word.matches(hasPorts ? "[^:;\\s]+(:[0-9]{0,3}(:-?[0-9]*){0,2})?" : "[^:;\\s]+")) {
        throw new SettingSyntaxException(
            "'" + word + "' is not a name" + (hasPorts ? " or name:port" : ""));
      }
      entries.add(new NamePattern(excluded, exact, word));
    }
    return new InterfaceNames(List.copyOf(entries));
  }

  /**
   * Parses a list that {@link #parse} rejects. The first entry's marks apply to all entries, and a
   * later entry's marks only to that entry. So whatever the user has marked with {@code ^} stays
   * excluded.
   */
  static InterfaceNames repair(String text, boolean hasPorts) {
    List<NamePattern> entries = new ArrayList<>();
    String common = null;
    for (Matcher entry = LOOSE_ENTRY.matcher(text); entry.find(); ) {
      common = common == null ? entry.group(1) : common;
      String marks = common + entry.group(1);
      String port = hasPorts && entry.group(3) != null ? entry.group(3) : "";
      if (!entry.group(2).isEmpty()) {
        entries.add(
            new NamePattern(marks.contains("^"), marks.contains("="), entry.group(2) + port));
      }
    }
    return new InterfaceNames(List.copyOf(entries));
  }

  /** Whether an interface may be used. */
  public boolean allows(String name) {
    return allows(entry -> entry.matches(name));
  }

  /** Whether no excluding entry matches, and an including entry does match if the list has any. */
  boolean allows(Predicate<NamePattern> matches) {
    return entries.stream().filter(NamePattern::excluded).noneMatch(matches)
        && (included().isEmpty() || included().stream().anyMatch(matches));
  }

  /** Returns the entries that include names, rather than exclude them. */
  List<NamePattern> included() {
    return entries.stream().filter(entry -> !entry.excluded).toList();
  }

  /** Returns the index of the first entry that matches an interface, or else the list's length. */
  public int indexOf(String name) {
    int index = 0;
    while (index < entries.size() && !entries.get(index).matches(name)) {
      index++;
    }
    return index;
  }

  /**
   * Returns the list in NCCL's syntax if all entries have the same marks, and otherwise with marks
   * on each entry.
   */
  @Override
  public String toString() {
    return entries.stream().map(NamePattern::marks).distinct().count() == 1
        ? entries.getFirst().marks() + entries.stream().map(NamePattern::name).collect(joining(","))
        : entries.stream().map(entry -> entry.marks() + entry.name).collect(joining(","));
  }
}
