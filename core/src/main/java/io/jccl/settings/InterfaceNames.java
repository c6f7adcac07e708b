package io.jccl.settings;

import java.util.List;

/** The value of {@code NCCL_SOCKET_IFNAME}: {@code [^][=]a,b}. */
public record InterfaceNames(boolean excluded, boolean exact, List<String> names) {
  static InterfaceNames parse(String text) {
    boolean excluded = text.startsWith("^");
    boolean exact = text.startsWith("=", excluded ? 1 : 0);
    Words list = Words.parse(text.substring((excluded ? 1 : 0) + (exact ? 1 : 0)));
    // NCCL takes ^docker,^lo to exclude an interface called ^lo, which is never what was meant.
    if (list.excluded() || list.words().stream().anyMatch(word -> word.matches("[=^].*"))) {
      throw new Misfit("^ and = come once, in this order, and are for the whole list");
    }
    return new InterfaceNames(excluded, exact, list.words());
  }

  /** Whether an interface may be used. */
  public boolean allows(String name) {
    return (place(name) < names.size()) != excluded;
  }

  /** The index of the first entry that matches an interface, or the list's length. */
  public int place(String name) {
    int place = 0;
    while (place < names.size()
        && !(exact ? name.equals(names.get(place)) : name.startsWith(names.get(place)))) {
      place++;
    }
    return place;
  }
}
