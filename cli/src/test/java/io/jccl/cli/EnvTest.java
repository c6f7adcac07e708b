package io.jccl.cli;

import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.jccl.cli.Jccl.Result;
import io.jccl.settings.Setting;
import io.jccl.settings.Settings;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class EnvTest {
  private final String secret = "open sesame";

  @Test
  void listsValuesOriginsAndWhatHasNoEffect() throws Exception {
    Result result =
        run("env", Map.of("JCCL_TIMEOUT", "30", "JCCL_SECRET", secret, "JCCL_SECRT", secret));
    assertThat(result.status()).isZero();
    assertThat(result.out())
        .contains(
            "JCCL_TIMEOUT=30 (environment)",
            "NCCL_DEBUG=NONE (default)",
            Settings.TIMEOUT.description())
        .containsSubsequence("JCCL_SECRET=<secret>", "without effect", "JCCL_SECRT")
        .doesNotContain(secret);
  }

  @Test
  void namesTheFileAndLineThatAValueCameFrom(@TempDir Path home) throws Exception {
    Path file =
        Files.writeString(
            home.resolve(".nccl.conf"), "NCCL_DEBUG=WARN\nNCCL_ALGO=Ring\nNCCL_ODD=1");
    assertThat(run("env", Map.of("HOME", home.toString(), "NCCL_DEBUG", "INFO")).out())
        .contains("NCCL_DEBUG=INFO (environment)", "NCCL_ALGO=Ring (" + file + ":2)", "NCCL_ODD");
  }

  @Test
  void aReplacedValueIsShownWithWhatIsUsed() throws Exception {
    Result result = run("env", Map.of("NCCL_IB_RETRY_CNT", "13"));
    assertThat(result.status()).isZero();
    assertThat(result.out())
        .contains("NCCL_IB_RETRY_CNT=13 (environment, not understood; using 7)");
    assertThat(result.err()).containsOnlyOnce("Using NCCL_IB_RETRY_CNT=7");
  }

  @Test
  void jsonHasTheSameContent() throws Exception {
    String text =
        run("env --json", Map.of("NCCL_DEBUG", "info", "JCCL_SECRET", secret, "NCCL_ODD", "1"))
            .out();
    JsonObject listing = JsonParser.parseString(text).getAsJsonObject();
    assertThat(listing.keySet()).containsExactly("settings", "withoutEffect", "warnings");
    assertThat(listing.getAsJsonArray("settings")).hasSameSizeAs(Settings.ALL);
    JsonObject debug =
        listing
            .getAsJsonArray("settings")
            .get(Settings.ALL.indexOf(Settings.DEBUG))
            .getAsJsonObject();
    assertThat(debug.keySet())
        .containsExactly("name", "value", "used", "origin", "syntax", "meaning", "error");
    assertThat(debug.get("value").getAsString()).isEqualTo("info");
    assertThat(listing.get("withoutEffect").toString()).contains("NCCL_ODD");
    assertThat(text).doesNotContain(secret);
  }

  @ParameterizedTest
  @ValueSource(strings = {"env", "perf all_reduce"})
  void aBadValueIsAnErrorThatNamesIt(String arguments) throws Exception {
    Result result = run(arguments, Map.of("JCCL_TIMEOUT", "soon"));
    assertThat(result.status()).isEqualTo(2);
    assertThat(result.err()).contains("JCCL_TIMEOUT=soon", "expected").doesNotContain("\tat ");
  }

  @Test
  void theManualHasTheTableOfSettings() throws Exception {
    String table =
        "| Setting | Default | Takes | Meaning |\n|---|---|---|---|\n"
            + Settings.ALL.stream().map(EnvTest::row).collect(joining());
    assertThat(Files.readString(Jccl.ROOT.resolve("docs/settings.md")))
        .withFailMessage("The table in docs/settings.md should be:%n%n%s", table)
        .contains("\n\n" + table + "\n");
  }

  private static String row(Setting<?> setting) {
    String defaultValue = setting.defaultText().isEmpty() ? "" : "`" + setting.defaultText() + "`";
    return "| `%s` | %s | %s | %s |\n"
        .formatted(setting.name(), defaultValue, setting.syntax(), setting.description());
  }

  private static Result run(String arguments, Map<String, String> environment) throws Exception {
    ProcessBuilder command = Jccl.line(arguments);
    command.environment().putAll(environment);
    return Jccl.run(command);
  }
}
