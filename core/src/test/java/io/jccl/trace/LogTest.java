package io.jccl.trace;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.os.HostInfo;
import io.jccl.settings.LogSubsystem;
import io.jccl.settings.Settings;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class LogTest {
  @TempDir Path folder;

  @ParameterizedTest
  @CsvSource({
    "WARN, ALL, []",
    "INFO, '', '[INIT, BOOTSTRAP, ENV]'",
    "INFO, 'graph,net', '[NET, GRAPH]'",
    "TRACE, NET, '[COLL, NET]'"
  })
  void levelAndSubsystemsChooseTheTopics(String level, String subsystems, String topics)
      throws IOException {
    Path file = folder.resolve("log");
    Log log =
        new Log(settings(file, Map.of("NCCL_DEBUG", level, "NCCL_DEBUG_SUBSYS", subsystems)), 3);
    for (LogSubsystem topic : LogSubsystem.values()) {
      log.info(topic, topic.name());
    }
    log.warn("careful");
    assertThat(Arrays.stream(LogSubsystem.values()).filter(log::isEnabled).toList())
        .hasToString(topics);
    assertThat(
            Files.readAllLines(file).stream()
                .filter(line -> line.matches("\\S+:\\d+:\\d+ \\[3] NCCL INFO \\w+"))
                .map(line -> line.substring(line.lastIndexOf(' ') + 1))
                .toList())
        .hasToString(topics);
    assertThat(file).content().endsWith("[3] NCCL WARN careful\n");
  }

  @Test
  void theFileIsNamedAfterHostAndProcessAndEmptiedOnce() throws IOException {
    Path file =
        Files.writeString(folder.resolve(HostInfo.name() + "." + HostInfo.PID + ".%p"), "stale\n");
    Settings settings = settings(folder.resolve("%h.%p.%%p"), Map.of("NCCL_DEBUG", "INFO"));
    new Log(settings, -1).info("first");
    new Log(settings, -1).info("second");
    assertThat(file).content().containsSubsequence("first", "second").doesNotContain("stale");
  }

  @Test
  void aFileThatCannotBeWrittenIsNamed() {
    Path file = folder.resolve("missing/log");
    List<String> warnings = new ArrayList<>();
    var _ =
        Log.withWarningListener(
            warnings::add, () -> new Log(settings(file, Map.of("NCCL_DEBUG", "WARN")), -1));
    assertThat(warnings).anyMatch(text -> text.startsWith("NCCL_DEBUG_FILE=" + file));
  }

  @Test
  void settingsAreLoggedInNcclsWords() throws IOException {
    Path file = folder.resolve("log");
    Path conf = Files.writeString(folder.resolve(".nccl.conf"), "NCCL_ALGO=Ring");
    Settings settings = settings(file, Map.of("NCCL_DEBUG", "INFO", "JCCL_SECRET", "hush"));
    new Log(settings, -1).logSettings(settings);
    assertThat(file)
        .content()
        .contains(
            "NCCL INFO NCCL_DEBUG set by environment to INFO\n",
            "NCCL_ALGO set by environment to Ring (" + conf + ":1)",
            "NCCL_DEBUG_FILE set by Config to " + file,
            "JCCL_SECRET set by environment to <secret>")
        .doesNotContain("hush");
  }

  private Settings settings(Path file, Map<String, String> variables) {
    Map<String, String> environment = new HashMap<>(variables);
    environment.put("HOME", folder.toString());
    return Settings.unchecked(environment, Map.of("NCCL_DEBUG_FILE", file.toString()));
  }
}
