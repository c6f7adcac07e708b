package io.jccl.cli.page;

import static java.util.stream.Collectors.joining;

import io.jccl.cli.explain.RunSummary.Point;
import io.jccl.cli.explain.RunSummary.Rating;
import io.jccl.cli.text.Units;
import java.util.DoubleSummaryStatistics;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import java.util.function.DoubleFunction;
import java.util.function.ToDoubleFunction;

/** Plots curves against the message size, as SVG. The page's style sheet colours them. */
final class Plot {
  private static final int LEFT = 58;
  private static final int RIGHT = 470;
  private static final int TOP = 12;
  private static final int BOTTOM = 262;

  /** A curve with more points gets no dots, because they would hide the line. */
  private static final int MAX_DOTS = 100;

  private final HtmlBuilder page;
  private final List<Curve> curves;
  private final ToDoubleFunction<Point> value;
  private final Axis xAxis;
  private final Axis yAxis;

  private Plot(HtmlBuilder page, List<Curve> curves, ToDoubleFunction<Point> value, Axis yAxis) {
    this.page = page;
    this.curves = curves;
    this.value = value;
    this.yAxis = yAxis;
    DoubleSummaryStatistics sizes = range(curves, Point::bytes);
    xAxis = Axis.logarithmic(sizes.getMin(), sizes.getMax(), 2);
  }

  /**
   * Plots the bus bandwidth. The healthy range is shaded if all runs with known links have the same
   * one.
   */
  static void bandwidth(HtmlBuilder page, List<Curve> curves) {
    List<Rating> known = curves.stream().map(Curve::links).filter(Objects::nonNull).toList();
    List<Rating> bands =
        known.stream().map(Rating::healthyFrom).distinct().count() == 1
            ? known.subList(0, 1)
            : List.of();
    double top =
        bands.stream()
            .mapToDouble(Rating::rate)
            .reduce(range(curves, Point::busbw).getMax(), Math::max);
    Plot plot = new Plot(page, curves, Point::busbw, Axis.linear(top));
    plot.drawAxes("Bus bandwidth in GB/s", Units::number);
    bands.forEach(plot::drawHealthyRange);
    plot.drawCurves();
  }

  static void time(HtmlBuilder page, List<Curve> curves) {
    DoubleSummaryStatistics times = range(curves, Point::micros);
    Plot plot =
        new Plot(page, curves, Point::micros, Axis.logarithmic(times.getMin(), times.getMax(), 10));
    plot.drawAxes("Time of a call", Units::time);
    plot.drawCurves();
  }

  private static DoubleSummaryStatistics range(List<Curve> curves, ToDoubleFunction<Point> value) {
    return curves.stream()
        .flatMap(curve -> curve.points().stream())
        .mapToDouble(value)
        .summaryStatistics();
  }

  private void drawAxes(String title, DoubleFunction<String> label) {
    page.add("<figure><figcaption>%s</figcaption>", title);
    page.add("<svg viewBox=\"0 0 500 288\" role=\"img\" aria-label=\"%s, by size\">%n", title);
    for (double tick : yAxis.ticks()) {
      page.add("<path class=\"grid\" d=\"M%d %.1fH%d\"/>", LEFT, y(tick), RIGHT);
      text(LEFT - 6, y(tick) + 4, "end", label.apply(tick));
    }
    for (double tick : xAxis.ticks()) {
      page.add("<path class=\"grid\" d=\"M%.1f %dV%d\"/>", x(tick), TOP, BOTTOM);
      text(x(tick), BOTTOM + 18, "middle", Units.bytes((long) tick));
    }
  }

  private void drawHealthyRange(Rating links) {
    double top = y(links.rate());
    page.add(
        "<rect class=\"healthy\" x=\"%d\" y=\"%.1f\" width=\"%d\" height=\"%.1f\"/>",
        LEFT, top, RIGHT - LEFT, y(links.healthyFrom()) - top);
    text(LEFT + 6, top + 15, "start", "healthy for these links");
  }

  private void drawCurves() {
    for (int i = 0; i < curves.size(); i++) {
      Curve curve = curves.get(i);
      String vertices =
          curve.points().stream()
              .map(p -> String.format(Locale.ROOT, "%.1f,%.1f", x(p), y(p)))
              .collect(joining(" "));
      page.add("<g class=\"c%d\"><polyline points=\"%s\"/>%n", i, vertices);
      if (curve.points().size() <= MAX_DOTS) {
        curve.points().forEach(point -> drawDot(curve, point));
      }
      page.add("</g>");
    }
    page.add("</svg></figure>%n");
  }

  private void drawDot(Curve curve, Point point) {
    page.add(
        "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"2.5\"><title>%s: %s, %s</title></circle>%n",
        x(point), y(point), curve.name(), point, Units.time(point.micros()));
  }

  private void text(double x, double y, String anchor, String text) {
    page.add("<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">%s</text>%n", x, y, anchor, text);
  }

  private double x(Point point) {
    return x((double) point.bytes());
  }

  private double x(double bytes) {
    return LEFT + xAxis.position(bytes) * (RIGHT - LEFT);
  }

  private double y(Point point) {
    return y(value.applyAsDouble(point));
  }

  private double y(double height) {
    return BOTTOM - yAxis.position(height) * (BOTTOM - TOP);
  }
}
