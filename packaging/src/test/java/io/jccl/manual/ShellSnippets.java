package io.jccl.manual;

import static io.jccl.packaging.Shell.ROOT;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.cli.Parser;
import io.jccl.packaging.Shell;
import io.jccl.settings.Setting;
import io.jccl.settings.Settings;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;

/**
 * Checks the manual's shell commands. Many need a cluster, so they can be checked without running
 * them: bash checks the syntax, and jccl's own parsers check jccl's arguments and settings.
 */
final class ShellSnippets {
  private static final Pattern SUBSTITUTION = Pattern.compile("[$<]\\(([^()]*)\\)");
  private static final Pattern WORD =
      Pattern.compile("(?:\"[^\"]*\"|'[^']*'|[^\\s\"';|&])+|[;|&]+");
  private static final Pattern END = Pattern.compile("[;|&]+|\\d?[<>].*");

  private ShellSnippets() {}

  static void check(List<String> lines) throws IOException {
    new Shell(ROOT).set("SNIPPET", String.join("\n", lines)).run("bash -n -c \"$SNIPPET\"");
    for (String line : lines) {
      for (MatchResult inner : SUBSTITUTION.matcher(line).results().toList()) {
        checkLine(inner.group(1));
      }
      checkLine(SUBSTITUTION.matcher(line).replaceAll("1"));
    }
  }

  /** Runs a script in a folder that looks like the checkout and is also the home folder. */
  static void run(String script, Path scratch) {
    new Shell(scratch)
        .prependToPath(ROOT.resolve("bin"))
        .set("HOME", scratch)
        .set("SNIPPET", script)
        .run("ln -s \"$ROOT\"/{bin,examples} .; trap 'rm bin examples' EXIT; eval \"$SNIPPET\"");
  }

  private static void checkLine(String line) throws IOException {
    List<String> words =
        WORD.matcher(line)
            .results()
            .map(MatchResult::group)
            .takeWhile(word -> !word.startsWith("#"))
            .map(word -> word.replaceAll("[\"']", ""))
            .toList();
    for (int i = 0; i < words.size(); i++) {
      String word = words.get(i);
      List<String> arguments =
          words.stream().skip(i + 1).takeWhile(next -> !END.matcher(next).matches()).toList();
      if (word.matches("(.*bin/)?jccl") && !arguments.isEmpty()) {
        Parser.create().parseArgs(arguments.toArray(String[]::new));
      } else if (word.equals("make")) {
        checkGoals(arguments);
      } else if (word.matches("[NJ]CCL_\\w+=.*")) {
        checkSetting(word.split("=", 2)[0], word.split("=", 2)[1]);
      } else if (word.matches("(bin|bench|docs|examples)/[\\w./-]+") && !word.contains("target")) {
        assertThat(ROOT.resolve(word)).exists();
      }
    }
  }

  private static void checkGoals(List<String> arguments) throws IOException {
    String rules =
        Files.readString(ROOT.resolve("Makefile")) + new Shell(ROOT).run("cat */rules.mk");
    for (String goal : arguments) {
      if (goal.matches("[a-z][a-z-]*")) {
        assertThat(rules).as("the goal " + goal).containsPattern("\\.PHONY:.* " + goal + "\\s");
      }
    }
  }

  /**
   * Only JCCL_ names must be known, since the manual may show NCCL settings that jccl does not
   * have.
   */
  private static void checkSetting(String name, String value) {
    if (name.startsWith("JCCL_")) {
      assertThat(Settings.ALL).map(Setting::name).contains(name);
    }
    Settings given = Settings.unchecked(Map.of(name, value), Map.of());
    if (!value.contains("$")) {
      Settings.ALL.stream().filter(setting -> setting.name().equals(name)).forEach(given::check);
    }
  }
}
