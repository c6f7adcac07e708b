package io.jccl.settings;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_16;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class ConfFileTest {
  private final List<String> warnings = new ArrayList<>();

  @TempDir Path home;

  @ParameterizedTest
  @ValueSource(
      strings = {
        "NCCL_DEBUG=INFO\nNCCL_SOCKET_IFNAME==eth0",
        "\uFEFFNCCL_DEBUG=INFO\r\nNCCL_SOCKET_IFNAME==eth0\r\n",
        "NCCL_DEBUG=INFO\rNCCL_SOCKET_IFNAME==eth0\r",
        "\n\n  NCCL_DEBUG = INFO \t\n\n\tNCCL_SOCKET_IFNAME==eth0\u00A0\n",
        "#!/bin/sh\nexport NCCL_DEBUG=\"INFO\"\nexport NCCL_SOCKET_IFNAME='=eth0' # the fast one",
        "# NCCL_DEBUG=WARN\nnccl_debug=INFO # NCCL_DEBUG=WARN\nNCCL_SOCKET_IFNAME==eth0\nNCCL_DEBUG=TRACE",
        "me@node:~$ cat ~/.nccl.conf\nNCCL_DEBUG=INFO\nFI_PROVIDER=efa\nNCCL_SOCKET_IFNAME==eth0",
        "Our NCCL settings\n$ export NCCL_DEBUG=INFO\nme@node:~$ NCCL_SOCKET_IFNAME==eth0"
      })
  void readsAFileHoweverItWasSaved(String text) throws IOException {
    assertThat(read(Files.writeString(home.resolve("a"), text)))
        .isEqualTo(Map.of("NCCL_DEBUG", "INFO", "NCCL_SOCKET_IFNAME", "=eth0"));
  }

  @Test
  void keepsWhatIsPartOfAValue() throws IOException {
    String text = "# caf\u00E9\nJCCL_SECRET=a#b$1\\c\nJCCL_JOB=\"x # y\"\nNCCL_ALGO=\n";
    assertThat(read(Files.writeString(home.resolve("a"), text, ISO_8859_1)))
        .isEqualTo(Map.of("JCCL_SECRET", "a#b$1\\c", "JCCL_JOB", "x # y", "NCCL_ALGO", ""));
  }

  @Test
  void onlyABlankBeforeItMakesAHashAComment() throws IOException {
    assertThat(read(Files.writeString(home.resolve("a"), "JCCL_SECRET=#hush\nNCCL_ALGO= # any")))
        .isEqualTo(Map.of("JCCL_SECRET", "#hush", "NCCL_ALGO", ""));
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "JCCL_SECRET hush",
        "JCCL_SECRET: hush",
        "JCCL_SECRET=\"hush",
        "setenv JCCL_SECRET=hush",
        "export JCCL_SECRET=hush NCCL_DEBUG=INFO",
        "NCCL_DEBUG=INFO;JCCL_SECRET=hush",
        "nccl_debug=info jccl_secret=hush",
        "NCCL_ALGO= JCCL_SECRET=hush",
        "JCCL_JOB=a#1 JCCL_SECRET=hush"
      })
  void rejectsAMalformedJcclLineWithoutQuotingIt(String line) throws IOException {
    Path file = Files.writeString(home.resolve("a"), "\n" + line);
    assertThatIllegalArgumentException()
        .isThrownBy(() -> read(file))
        .withMessageContainingAll(file + ":2", "NAME=value")
        .withMessageNotContaining("hush");
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "NCCL_SOCKET_IFNAME=^eth0,ib TOKEN=hush",
        "NCCL_SOCKET_IFNAME=\"^eth0,ib",
        "NCCL_DEBUG=INFO;NCCL_SOCKET_IFNAME=^eth0,ib",
        "export NCCL_ALGO= NCCL_SOCKET_IFNAME='^eth0,ib' # NCCL_SOCKET_IFNAME=hush",
        "NCCL_DEBUG: hush\nNCCL_SOCKET_IFNAME=^eth0,ib",
        "NCCL_SOCKET_IFNAME=^eth0,ib\n\0\0\0\n\0"
      })
  void aMalformedNcclLineIsAWarningAndLosesNoExclusion(String text) throws IOException {
    Path file = Files.writeString(home.resolve("a"), text);
    assertThat(read(file)).containsEntry("NCCL_SOCKET_IFNAME", "^eth0,ib");
    assertThat(warnings).singleElement().asString().contains("" + file).doesNotContain("hush");
  }

  @Test
  void anUnusableFileIsAWarning() throws IOException {
    Map<Path, String> causes =
        Map.of(
            Files.writeString(home.resolve("wide"), "NCCL_DEBUG=INFO", UTF_16),
            "UTF-16",
            Files.writeString(home.resolve("big"), "#\n".repeat(600_000)),
            "over 1 MB",
            Files.writeString(home.resolve("long"), "x".repeat(5000)),
            "over 4096",
            home.resolve("missing"),
            "NCCL_CONF_FILE",
            home,
            "cannot be read");
    causes.forEach(
        (file, cause) ->
            assertThat(Settings.unchecked(Map.of("NCCL_CONF_FILE", "" + file), Map.of()).warnings())
                .singleElement()
                .asString()
                .contains(file.toString(), cause, "Going on"));
  }

  @Test
  void theFirstSourceWins() throws IOException {
    Path user = Files.writeString(home.resolve(".nccl.conf"), "NCCL_B=u\nNCCL_C=u\nNCCL_E=u");
    Path system = Files.writeString(home.resolve("system"), "NCCL_C=s\nNCCL_D=s");
    Map<String, String> environment =
        Map.of("HOME", home.toString(), "NCCL_A", "e", "NCCL_B", "e", "NCCL_E", "");
    assertThat(SettingSources.gather(Map.of("NCCL_A", "p"), environment, system, warnings))
        .isEqualTo(
            Map.of(
                "NCCL_A", new RawValue("p", RawValue.PROGRAM),
                "NCCL_B", new RawValue("e", RawValue.ENVIRONMENT),
                "NCCL_C", new RawValue("u", user + ":2"),
                "NCCL_D", new RawValue("s", system + ":2"),
                "NCCL_E", new RawValue("", RawValue.ENVIRONMENT)));
  }

  @Test
  void aNamedFileReplacesOnlyTheUserFile() throws IOException {
    Files.writeString(home.resolve(".nccl.conf"), "NCCL_A=user");
    Path named = Files.writeString(home.resolve("named"), "NCCL_B=named");
    Path system = Files.writeString(home.resolve("system"), "NCCL_C=system");
    Map<String, String> environment = Map.of("HOME", "" + home, "NCCL_CONF_FILE", "" + named);
    assertThat(SettingSources.gather(Map.of(), environment, system, warnings))
        .containsOnlyKeys("NCCL_B", "NCCL_C", "NCCL_CONF_FILE");
  }

  @Test
  void aBadValueIsNamedWithItsFileAndLine() throws IOException {
    Path file = Files.writeString(home.resolve("a"), "\nJCCL_TIMEOUT=8M");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Settings.of(Map.of("NCCL_CONF_FILE", file.toString())))
        .withMessageContaining("JCCL_TIMEOUT=8M in " + file + ":2");
  }

  private Map<String, String> read(Path file) {
    Map<String, RawValue> all = new TreeMap<>();
    ConfFile.read(file.toString(), all, warnings);
    Map<String, String> texts = new TreeMap<>();
    all.forEach((name, raw) -> texts.put(name, raw.text()));
    return texts;
  }
}
