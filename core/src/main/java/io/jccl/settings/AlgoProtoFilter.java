package io.jccl.settings;

import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;

/**
 * The value of {@code NCCL_ALGO} or {@code NCCL_PROTO}: the algorithms or protocols that each
 * collective may use.
 *
 * <p>The syntax is {@code [collective:][^]a,b;...}. The first entry may leave out the collective,
 * and then applies to all. A later entry replaces an earlier one. A collective has the name of its
 * Java method, such as {@code allReduce}. Case is ignored, both in the value and in the arguments
 * of this class's methods.
 */
public final class AlgoProtoFilter {
  static final List<String> ALGORITHMS =
      List.of(
          "Ring",
          "Tree",
          "Doubling",
          "Halving",
          "Pairwise",
          "Star",
          "PAT",
          "NVLS",
          "NVLSTree",
          "CollNetDirect",
          "CollNetChain");

  static final List<String> PROTOCOLS = List.of("LL", "LL128", "Simple");

  private static final List<String> COLLECTIVES =
      List.of(
          "allreduce",
          "reduce",
          "reducescatter",
          "broadcast",
          "allgather",
          "alltoall",
          "gather",
          "scatter",
          "barrier");

  private final Set<String> general = new TreeSet<>(String.CASE_INSENSITIVE_ORDER);
  private final Map<String, Set<String>> byCollective =
      new TreeMap<>(String.CASE_INSENSITIVE_ORDER);

  AlgoProtoFilter(String text, List<String> known) {
    general.addAll(known);
    String[] entries = text.split(";", -1);
    for (int i = 0; i < entries.length; i++) {
      int colon = entries[i].indexOf(':');
      if (colon >= 0) {
        Set<String> allowed = new TreeSet<>(String.CASE_INSENSITIVE_ORDER);
        byCollective.put(
            CommaList.canonicalName(entries[i].substring(0, colon).strip(), COLLECTIVES), allowed);
        allowed.addAll(CommaList.parse(entries[i].substring(colon + 1)).select(known));
      } else if (i == 0) {
        general.retainAll(CommaList.parse(entries[i]).select(known));
      } else if (!entries[i].isBlank()) {
        throw new SettingSyntaxException("only the first entry may leave out its collective");
      }
    }
  }

  /** Returns only the valid entries and names of a text that the constructor rejects. */
  static String repair(String text, List<String> known) {
    List<String> kept = new ArrayList<>();
    for (String entry : text.split(";", -1)) {
      int colon = entry.indexOf(':');
      String collective = entry.substring(0, Math.max(colon, 0)).strip().toLowerCase(Locale.ROOT);
      String list = CommaList.repair(entry.substring(colon + 1), known);
      if (list.isEmpty()) {
        continue;
      }
      if (COLLECTIVES.contains(collective)) {
        kept.add(collective + ":" + list);
      } else if (collective.isEmpty() && kept.isEmpty()) {
        kept.add(list);
      }
    }
    return String.join(";", kept);
  }

  /** Whether a collective may use an algorithm or protocol. */
  public boolean allows(String collective, String name) {
    return byCollective.getOrDefault(collective, general).contains(name);
  }

  /** Whether a collective has an entry of its own. */
  public boolean hasEntryFor(String collective) {
    return byCollective.containsKey(collective);
  }
}
