package io.jccl.baseline;

import static io.jccl.packaging.Shell.ROOT;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.settings.Settings;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

/**
 * Compares the public interfaces with the files in packaging/baseline, where each line is one
 * compatibility promise.
 */
@Tag("slow")
class BaselineTest {
  private static final String HEADER = "# jccl baseline 1, as `make baseline` records it";

  @Test
  void javaApi() throws IOException {
    assertMatchesBaseline("java.txt", Stream.of("jccl.jar", "jccl-spark.jar").flatMap(JavaApi::of));
  }

  @Test
  @EnabledOnOs(OS.LINUX)
  void cInterface() throws IOException {
    assertMatchesBaseline("c.txt", NativeApi.all());
  }

  @Test
  void flags() throws IOException {
    assertMatchesBaseline("flags.txt", Flags.all());
  }

  @Test
  void settings() throws IOException {
    assertMatchesBaseline(
        "settings.txt", Settings.ALL.stream().map(row -> row.name() + "=" + row.defaultText()));
  }

  @Test
  @EnabledOnOs(OS.LINUX)
  void jsonKeys(@TempDir Path scratch) throws IOException {
    assertMatchesBaseline("json.txt", JsonKeys.all(scratch));
  }

  private static void assertMatchesBaseline(String name, Stream<String> promises)
      throws IOException {
    Path file = ROOT.resolve("packaging/baseline").resolve(name);
    List<String> current = Stream.concat(Stream.of(HEADER), promises.distinct().sorted()).toList();
    if (Boolean.getBoolean("jccl.record")) {
      for (String promise : without(Files.readAllLines(file), current)) {
        System.err.println("This breaks a promise of " + name + ": " + promise);
      }
      Files.write(file, current);
    }
    List<String> recorded = Files.readAllLines(file);
    assertThat(without(recorded, current))
        .as("promises in %s that this change breaks; keep them alongside the additions", name)
        .isEmpty();
    assertThat(without(current, recorded))
        .as("new in %s; to promise it permanently, run `make baseline`", name)
        .isEmpty();
  }

  private static List<String> without(List<String> lines, List<String> others) {
    return lines.stream().filter(line -> !others.contains(line)).toList();
  }
}
