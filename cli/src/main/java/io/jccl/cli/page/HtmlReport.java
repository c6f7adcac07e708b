package io.jccl.cli.page;

import io.jccl.cli.explain.Explanation;
import io.jccl.cli.explain.Finding;
import io.jccl.cli.explain.RunSummary;
import java.util.List;

/** Renders an explanation as a self-contained HTML page without scripts. */
public final class HtmlReport {
  /** The style sheet has this many colours. */
  private static final int MAX_CURVES = 8;

  private static final String HEAD =
      """
      <!DOCTYPE html>
      <html lang="en"><head><meta charset="utf-8">
      <meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
      <meta name="viewport" content="width=device-width, initial-scale=1">
      <title>jccl explain</title>
      <style>
      :root { color-scheme: light dark; --faint: #8883; }
      body { font: 15px/1.45 system-ui, sans-serif; max-width: 1040px; margin: 20px auto; padding: 0 20px; overflow-wrap: anywhere; }
      h1 { font-size: 22px; } h2 { font-size: 18px; margin: 22px 0 8px; } h3 { font-size: 15px; margin: 14px 0 2px; }
      p, dl, figure { margin: 4px 0; }
      dl { display: grid; grid-template-columns: 7.5em 1fr; } dt, .place { opacity: .7; } dd { margin: 0; }
      pre { background: #8881; margin: 6px 0; padding: 6px 8px; font-size: 12px; white-space: pre-wrap; }
      .plots { display: grid; grid-template-columns: repeat(auto-fit, minmax(320px, 1fr)); gap: 16px; }
      figcaption { font-weight: 600; }
      text { font-size: 11px; fill: currentColor; } .grid { stroke: var(--faint); } .healthy { fill: #2a53; }
      polyline { fill: none; stroke: currentColor; stroke-width: 2; } circle { fill: currentColor; }
      .legend { font-size: 13px; }
      .c0 { color: #1c7ed6; } .c1 { color: #e8590c; } .c2 { color: #0ca678; } .c3 { color: #ae3ec9; }
      .c4 { color: #b08900; } .c5 { color: #e64980; } .c6 { color: #15aabf; } .c7 { color: #868e96; }
      article { border-left: 4px solid var(--tone); margin: 12px 0; padding-left: 12px; } article b { color: var(--tone); }
      .error { --tone: #e03131; } .warning { --tone: #d97706; } .info { --tone: #868e96; }
      </style></head><body>
      <h1>jccl explain</h1>
      """;

  private final HtmlBuilder page = new HtmlBuilder();

  private HtmlReport() {}

  public static String of(Explanation explanation) {
    HtmlReport htmlReport = new HtmlReport();
    htmlReport.plots(explanation.runs());
    htmlReport.findings(explanation);
    htmlReport.runs(explanation.runs());
    return HEAD + htmlReport.page + "</body></html>\n";
  }

  private void plots(List<RunSummary> runs) {
    List<Curve> all = Curve.of(runs);
    if (all.isEmpty()) {
      return;
    }
    List<Curve> curves = all.stream().limit(MAX_CURVES).toList();
    page.add("<div class=\"plots\">");
    Plot.bandwidth(page, curves);
    Plot.time(page, curves);
    page.add("</div><p class=\"legend\">");
    for (int i = 0; i < curves.size(); i++) {
      Curve curve = curves.get(i);
      String name =
          curve.first() == curve.last() ? runs.get(curve.first() - 1).title() : curve.name();
      page.add("<span class=\"c%d\">●</span> %s<br>", i, name);
    }
    page.add("%s</p>%n", all.size() > curves.size() ? "Later runs are not drawn." : "");
  }

  private void findings(Explanation explanation) {
    page.add("<h2>Findings</h2>%n");
    explanation.allClear().ifPresent(text -> page.add("<p>%s</p>%n", text));
    explanation.findings().forEach(this::finding);
  }

  private void finding(Finding finding) {
    page.add(
        "<article class=\"%1$s\"><p><b>%1$s: %2$s</b> %3$s</p>",
        finding.severity(), finding.id(), finding.text());
    if (!finding.evidence().isEmpty()) {
      page.add("<pre>");
      finding
          .evidence()
          .forEach(
              line ->
                  page.add("<span class=\"place\">%s</span> %s%n", line.location(), line.text()));
      page.add("</pre>");
    }
    if (finding.cause() != null && finding.advice() != null) {
      page.add(
          "<dl><dt>Likely cause</dt><dd>%s</dd><dt>Try</dt><dd>%s</dd></dl>",
          finding.cause(), finding.advice());
    }
    page.add("</article>%n");
  }

  private void runs(List<RunSummary> runs) {
    page.add("<h2>Runs</h2>%n");
    for (RunSummary run : runs) {
      page.add("<h3>%s</h3><dl>", run.title());
      run.facts().forEach((heading, text) -> page.add("<dt>%s</dt><dd>%s</dd>", heading, text));
      page.add("</dl>%n");
    }
  }
}
