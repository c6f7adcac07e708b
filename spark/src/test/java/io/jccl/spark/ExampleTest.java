package io.jccl.spark;

import static io.jccl.spark.SharedCluster.CLUSTER;
import static io.jccl.spark.SharedCluster.JARS;
import static io.jccl.spark.SharedCluster.ROOT;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.regex.Pattern;
import java.util.spi.ToolProvider;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** Tests the Spark example. The test is in this module so that it can share the cluster. */
@Tag("slow")
class ExampleTest {
  @TempDir private Path scratch;

  @Test
  @Timeout(300)
  void matchesTreeAggregateDespiteAKilledExecutor() throws Exception {
    assumeTrue(
        Files.isDirectory(Path.of("/usr/share/datasets/fashion-mnist")),
        "Debian's dataset-fashion-mnist is not installed");
    List<ProcessHandle> others = CLUSTER.executors().toList();
    int logOffset = Files.readString(CLUSTER.log).length();

    Process driver =
        CLUSTER.submit(
            "example", "--jars", JARS, "--class", "spark.TrainOnSpark", jar(), "--steps", "60");
    Optional<ProcessHandle> victim = Optional.empty();
    while (victim.isEmpty() && driver.isAlive()) {
      Thread.sleep(5);
      victim = CLUSTER.executors().filter(e -> !others.contains(e) && isRank(e)).findAny();
    }
    victim.ifPresent(ProcessHandle::destroyForcibly);
    int status = driver.waitFor();

    String output = CLUSTER.output("example");
    assertThat(status).as(output).isZero();
    assertThat(Files.readString(CLUSTER.log).substring(logOffset))
        .contains("due to barrier stage failure");
    assertThat(numbers(output, "accuracy (.*)%")).hasSize(2).allMatch(percent -> percent > 70);
    assertThat(numbers(output, "differ by at most (.*)").getFirst()).isLessThan(1e-9);
  }

  private String jar() {
    String classes = scratch.resolve("classes").toString();
    String jar = scratch.resolve("example.jar").toString();
    Path sources = ROOT.resolve("examples");
    String main = sources + "/spark/TrainOnSpark.java";
    runTool("javac", "-proc:none", "-d", classes, "-sourcepath", sources.toString(), main);
    runTool("jar", "-cf", jar, "-C", classes, ".");
    return jar;
  }

  static void runTool(String tool, String... arguments) {
    assertThat(ToolProvider.findFirst(tool).orElseThrow().run(System.out, System.err, arguments))
        .isZero();
  }

  private static boolean isRank(ProcessHandle executor) {
    try {
      return Files.readString(Path.of("/proc/" + executor.pid(), "maps")).contains("memfd:jccl");
    } catch (IOException _) {
      return false;
    }
  }

  private static List<Double> numbers(String text, String regex) {
    return Pattern.compile(regex)
        .matcher(text)
        .results()
        .map(m -> Double.valueOf(m.group(1)))
        .toList();
  }
}
