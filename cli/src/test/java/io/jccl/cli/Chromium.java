package io.jccl.cli;

import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.nio.file.Path;

/** Runs a headless browser that cannot reach any host. */
final class Chromium {
  private Chromium() {}

  /**
   * Returns the page's DOM after its scripts have run. Skips the test if Chromium is not installed.
   */
  static String renderedDom(Path page) throws Exception {
    assumeTrue(
        Jccl.run(new ProcessBuilder("sh", "-c", "command -v chromium")).status() == 0,
        "skipped: there is no chromium");
    ProcessBuilder browser =
        new ProcessBuilder(
            "chromium",
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-background-networking",
            "--host-resolver-rules=MAP * ~NOTFOUND",
            "--window-size=1100,800",
            "--user-data-dir=" + page.resolveSibling("profile"),
            "--dump-dom",
            "" + page.toUri());
    return Jccl.run(browser).out();
  }
}
