package io.jccl.cli.topo;

import io.jccl.cli.text.Printable;
import java.io.StringWriter;
import javax.xml.stream.XMLOutputFactory;
import javax.xml.stream.XMLStreamException;
import javax.xml.stream.XMLStreamWriter;

/** Builds an SVG image from boxes, lines and escaped text. The canvas grows to hold them. */
final class Svg {
  static final int MARGIN = 20;

  /** The font is monospaced, so the width of a text can be computed without font metrics. */
  static final double CHAR_WIDTH = 7.3;

  private static final String STYLE =
      """
      text { font: 12px ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace; fill: #1f2933 }
      .centred { text-anchor: middle }
      .title { font-weight: bold }
      .count { text-anchor: middle; fill: #2f6b12; stroke: white; stroke-width: 4; paint-order: stroke }
      path { fill: none }
      .pcie { stroke: #8793a1; stroke-width: 1.5 }
      .sys { stroke: #c2410c; stroke-width: 1.5; stroke-dasharray: 5 3 }
      .nvlink { stroke: #4d9a22; stroke-width: 2 }
      .bonded { stroke: #4d9a22; stroke-width: 4 }
      rect { stroke-width: 1 }
      .hub { fill: #f1f3f5; stroke: #8793a1 }
      .numa { fill: #fdebdd; stroke: #c2410c }
      .gpu { fill: #e3f4d7; stroke: #4d9a22 }
      .nic { fill: #dfecfb; stroke: #2b6cb0 }
      """;

  private final StringWriter lines = new StringWriter();
  private final StringWriter shapes = new StringWriter();
  private double right;
  private double bottom;

  /** Draws a box around lines of text. The point (x, y) is the middle of its top edge. */
  void box(String style, double x, double y, double width, String... texts) {
    double height = height(texts.length);
    shapes.write("<g>");
    shapes.write(
        "<rect class=\"%s\" x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\" rx=\"5\"/>"
            .formatted(style, x - width / 2, y, width, height));
    for (int i = 0; i < texts.length; i++) {
      text("centred", x, y + 18 + 15 * i, truncate(texts[i], (int) ((width - 6) / CHAR_WIDTH)));
    }
    shapes.write("</g>\n");
    extendCanvas(x + width / 2, y + height);
  }

  static double height(int lines) {
    return 13 + 15 * lines;
  }

  /**
   * Draws text. The point (x, y) is the left end of its baseline, or the middle in a centred style.
   */
  void text(String style, double x, double y, String text) {
    shapes.write("<text class=\"%s\" x=\"%.1f\" y=\"%.1f\">".formatted(style, x, y));
    try {
      XMLStreamWriter escaper = XMLOutputFactory.newDefaultFactory().createXMLStreamWriter(shapes);
      escaper.writeCharacters(Printable.of(text).replaceAll("[\\p{Cn}\\p{Cs}]", "?"));
      escaper.flush();
    } catch (XMLStreamException e) {
      throw new IllegalStateException(e);
    }
    shapes.write("</text>\n");
    extendCanvas(x + CHAR_WIDTH * text.length() / (style.matches("centred|count") ? 2 : 1), y);
  }

  /**
   * Draws a line that runs vertically to {@code level}, horizontally to {@code endX}, and
   * vertically to {@code endY}. Lines are drawn beneath all other shapes.
   */
  void elbow(String style, double x, double y, double level, double endX, double endY) {
    lines.write(
        "<path class=\"%s\" d=\"M%.1f %.1fV%.1fH%.1fV%.1f\"/>\n"
            .formatted(style, x, y, level, endX, endY));
    extendCanvas(Math.max(x, endX), level);
  }

  void line(String style, double x, double y, double endX) {
    elbow(style, x, y, y, endX, y);
  }

  double bottom() {
    return bottom;
  }

  static String truncate(String text, int maxChars) {
    return text.length() <= maxChars ? text : text.substring(0, maxChars - 1) + "\u2026";
  }

  private void extendCanvas(double x, double y) {
    right = Math.max(right, x);
    bottom = Math.max(bottom, y);
  }

  @Override
  public String toString() {
    return """
    <svg xmlns="http://www.w3.org/2000/svg" width="%1$.0f" height="%2$.0f" viewBox="0 0 %1$.0f %2$.0f">
    <style>
    %3$s</style>
    <rect width="100%%" height="100%%" fill="white"/>
    %4$s%5$s</svg>
    """
        .formatted(right + MARGIN, bottom + MARGIN, STYLE, lines, shapes);
  }
}
