package io.jccl.cli.topo;

import io.jccl.cli.text.Printable;
import java.util.ArrayList;
import java.util.List;

/** Aligns rows of cells in columns. Control characters in the cells are replaced. */
final class TextColumns {
  private final List<List<String>> rows = new ArrayList<>();

  void add(String... cells) {
    add(List.of(cells));
  }

  void add(List<String> cells) {
    rows.add(cells.stream().map(Printable::of).toList());
  }

  /** Adds a row for each line, with the title in the first column of the first row. */
  void add(String title, List<String> lines) {
    for (int i = 0; i < lines.size(); i++) {
      add(i == 0 ? title : "", lines.get(i));
    }
  }

  /** Formats the table, leaving out any column that is empty below its heading. */
  @Override
  public String toString() {
    int[] widths = new int[rows.stream().mapToInt(List::size).max().orElse(0)];
    boolean[] used = new boolean[widths.length];
    for (int row = 0; row < rows.size(); row++) {
      for (int i = 0; i < rows.get(row).size(); i++) {
        widths[i] = Math.max(widths[i], rows.get(row).get(i).length());
        used[i] |= (row > 0 || rows.size() == 1) && !rows.get(row).get(i).isEmpty();
      }
    }
    List<String> lines = new ArrayList<>();
    for (List<String> row : rows) {
      StringBuilder line = new StringBuilder();
      for (int i = 0; i < row.size(); i++) {
        if (used[i] || i == 0) {
          line.append(row.get(i)).repeat(' ', widths[i] - row.get(i).length() + 2);
        }
      }
      lines.add(line.toString().stripTrailing());
    }
    return String.join("\n", lines);
  }
}
