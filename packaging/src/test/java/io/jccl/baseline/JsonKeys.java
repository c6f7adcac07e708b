package io.jccl.baseline;

import static io.jccl.packaging.Shell.ROOT;
import static org.assertj.core.api.Assertions.assertThat;

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.jccl.packaging.Shell;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import picocli.CommandLine.Model.CommandSpec;

/**
 * Lists the path of each JSON key that the commands print, from runs that give the same keys on
 * every machine.
 */
final class JsonKeys {
  /** The keys under this key are data, and not part of the format. */
  private static final String DATA_KEY = "algorithms";

  private static final String FAULTY_JOB = "jccl run -n 2 java " + FaultyJob.class.getName() + " ";

  private record Sample(String command, String script) {}

  private static final List<Sample> SAMPLES =
      List.of(
          new Sample("doctor", "jccl run -n 2 jccl doctor --json || [ $? = 1 ]"),
          new Sample("env", "jccl env --json"),
          new Sample("explain", "jccl explain --json \"$CLI/flight/version-1\""),
          new Sample(
              "explain",
              "cp \"$SAMPLES/results.txt\" .; jccl explain --json results.txt \"$SAMPLES\"/*.txt"),
          new Sample("perf", "jccl run -n 2 jccl perf all_reduce --json -b 8 -e 8 -I 1 -f 2"),
          new Sample("perf", "jccl perf all_reduce --json -b 8 -e 8 -C 1"),
          new Sample("perf", "jccl perf all_reduce --json -b 8 -e 8 --simulate --hosts 2"),
          new Sample("status", FAULTY_JOB + "stopped"),
          new Sample(
              "trace", "JCCL_TRACE_DIR=traces " + FAULTY_JOB + "late; jccl trace --json traces"),
          new Sample("topo", "jccl topo --json \"$SAMPLES/matrix.txt\""),
          new Sample("topo", "jccl topo --json \"$SAMPLES/graph.xml\""),
          new Sample("tune", "NCCL_SHM_DISABLE=1 jccl run -n 2 jccl tune --json -o tuning.txt"));

  private JsonKeys() {}

  static Stream<String> all(Path scratch) {
    assertThat(SAMPLES)
        .map(Sample::command)
        .as("the commands with --json, each of which needs a sample")
        .hasSameElementsAs(
            Flags.commands()
                .filter(command -> command.findOption("--json") != null)
                .map(CommandSpec::name)
                .toList());
    Shell shell =
        new Shell(scratch)
            .prependToPath(ROOT.resolve("bin"))
            .set("CLASSPATH", System.getProperty("java.class.path"))
            .set("JDK_JAVA_OPTIONS", "-XX:TieredStopAtLevel=1")
            .set("CUDA_VISIBLE_DEVICES", "")
            .set("CLI", ROOT.resolve("cli/src/test/resources/io/jccl/cli"))
            .set("SAMPLES", ROOT.resolve("packaging/src/test/resources"));
    return SAMPLES.stream()
        .flatMap(s -> paths(s.command() + " ", JsonParser.parseString(shell.run(s.script()))));
  }

  private static Stream<String> paths(String path, JsonElement value) {
    return switch (value) {
      case JsonArray array -> array.asList().stream().flatMap(item -> paths(path + "[]", item));
      case JsonObject object when !path.endsWith(DATA_KEY) ->
          object.keySet().stream()
              .flatMap(
                  key ->
                      Stream.concat(
                          Stream.of(path + "." + key), paths(path + "." + key, object.get(key))));
      default -> Stream.empty();
    };
  }
}
