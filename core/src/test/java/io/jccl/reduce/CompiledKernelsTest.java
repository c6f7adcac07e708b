package io.jccl.reduce;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.DataType;
import io.jccl.call.ReduceOpKind;
import io.jccl.reduce.ReductionCase.OperandKind;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/**
 * Tests the warm-up and its compiled kernels, in child JVMs with various flags. See {@link
 * CompiledKernelsMain}.
 */
@Tag("slow")
class CompiledKernelsTest {
  private static final String MAIN = "target/classes";
  private static final String TESTS = "target/test-classes";
  private static final String VECTORS = "--add-modules=jdk.incubator.vector";
  private static final String ADVICE = "--add-modules jdk.incubator.vector";
  private static final String MOST_COMMON = "FLOAT32,SUM,2,NATIVE";

  @TempDir private Path folder;
  private Process child;

  @AfterEach
  void killChild() {
    child.destroyForcibly();
  }

  @Test
  void everyVectorKernelIsAdoptedAndAllocatesNothing() throws Exception {
    List<String> cases =
        List.of(
            MOST_COMMON,
            "FLOAT32,SUM,2,ARRAY",
            "FLOAT32,SUM,2,FOREIGN",
            "FLOAT32,SUM,4,ADDRESS",
            "FLOAT16,SUM,2,NATIVE",
            "BFLOAT16,PRE_MUL_SUM,2,ARRAY",
            "FLOAT8_E5M2,SUM,2,NATIVE",
            "FLOAT64,MIN,2,ARRAY",
            "INT8,AVG,3,NATIVE");
    assertThat(runChild(onClassPath(VECTORS), cases)).containsAll(expectedLines("vector", cases));
  }

  @Test
  void worksWithNarrowVectors() throws Exception {
    List<String> cases = List.of(MOST_COMMON, "BFLOAT16,SUM,2,NATIVE", "FLOAT16,MAX,2,NATIVE");
    List<String> flags =
        onClassPath(
            VECTORS, "-XX:+IgnoreUnrecognizedVMOptions", "-XX:UseAVX=1", "-XX:MaxVectorSize=16");
    assertThat(runChild(flags, cases)).containsAll(expectedLines("vector", cases));
  }

  @Test
  void worksOnTheModulePath() throws Exception {
    List<String> flags =
        List.of(
            "--add-modules=jdk.incubator.vector,jdk.management",
            "--add-reads=io.jccl=jdk.management,java.management",
            "--enable-native-access=io.jccl",
            "--module-path=" + MAIN,
            "--patch-module=io.jccl=" + TESTS,
            "--module=io.jccl/" + CompiledKernelsMain.class.getName());
    List<String> cases = List.of(MOST_COMMON);
    assertThat(runChild(flags, cases)).containsAll(expectedLines("vector", cases));
  }

  @Test
  void staysScalarWithoutC2() throws Exception {
    List<String> cases = List.of(MOST_COMMON);
    assertThat(runChild(onClassPath(VECTORS, "-XX:TieredStopAtLevel=1"), cases))
        .containsAll(expectedLines("scalar", cases));
  }

  @Test
  void staysScalarWithoutTheModuleAndSaysSoOnce() throws Exception {
    Path loaded = folder.resolve("classes");
    List<String> cases = List.of(MOST_COMMON, "BFLOAT16,AVG,3,ARRAY", "INT64,MAX,2,FOREIGN");
    List<String> output = runChild(onClassPath("-Xlog:class+load:file=" + loaded), cases);
    assertThat(output).containsAll(expectedLines("scalar", cases));
    assertThat(output).filteredOn(line -> line.contains(ADVICE)).hasSize(1);
    assertThat(Files.readAllLines(loaded))
        .anyMatch(line -> line.contains("ScalarKernel"))
        .noneMatch(line -> line.contains("reduce.Vectors") || line.contains("incubator.vector"));
  }

  @Test
  void warmUpStopsWithTheLastRankAndResumesWithTheNext() throws Exception {
    List<String> flags = onClassPath(Reopening.class, VECTORS);
    assertThat(runChild(flags, List.of())).containsSubsequence("closed: scalar", "open: vector");
  }

  /**
   * Prints which kernel is selected once the warm-up thread has ended: first with no rank open,
   * then with one.
   */
  static final class Reopening {
    private Reopening() {}

    public static void main(String[] args) throws InterruptedException {
      Reducer.warmUp();
      new Reducer(2).close();
      report("closed");
      try (var _ = new Reducer(2)) {
        report("open");
      }
    }

    private static void report(String when) throws InterruptedException {
      CompiledKernelsMain.awaitWarmUp();
      KernelSelector selector =
          KernelSelector.of(KernelSpec.of(DataType.FLOAT32, ReduceOpKind.SUM, 1, 2, 2, 0));
      System.out.println(when + (selector.hasAdopted() ? ": vector" : ": scalar"));
    }
  }

  @Test
  void aScalarOnlyReducerStartsNoWarmUp() throws Exception {
    List<String> flags = onClassPath(ScalarOnly.class, VECTORS);
    assertThat(runChild(flags, List.of())).containsSubsequence("threads: 0", "threads: 1");
  }

  /** Prints how many warm-up threads run after a call of a scalar reducer, then of a usual one. */
  static final class ScalarOnly {
    private ScalarOnly() {}

    public static void main(String[] args) {
      for (Reducer reducer : List.of(Reducer.scalarOnly(2), new Reducer(2))) {
        ReductionCase.withEdgeCases(DataType.INT32, ReduceOpKind.MAX, 2, 255, new Random(1))
            .check(reducer, OperandKind.NATIVE);
        Stream<String> names = Thread.getAllStackTraces().keySet().stream().map(Thread::getName);
        System.out.println("threads: " + names.filter("jccl-warm-up"::equals).count());
      }
    }
  }

  private static List<String> expectedLines(String kernels, List<String> cases) {
    return cases.stream().map(name -> name + " " + kernels).toList();
  }

  private static List<String> onClassPath(String... flags) {
    return onClassPath(CompiledKernelsMain.class, flags);
  }

  private static List<String> onClassPath(Class<?> main, String... flags) {
    List<String> all = new ArrayList<>(List.of(flags));
    all.add("--enable-native-access=ALL-UNNAMED");
    all.add("--class-path=" + MAIN + File.pathSeparator + TESTS);
    all.add(main.getName());
    return all;
  }

  private List<String> runChild(List<String> flags, List<String> cases)
      throws IOException, InterruptedException {
    List<String> command = new ArrayList<>();
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(flags);
    command.addAll(cases);
    Path output = folder.resolve("output");
    child =
        new ProcessBuilder(command)
            .redirectErrorStream(true)
            .redirectOutput(output.toFile())
            .start();
    assertThat(child.waitFor()).as(Files.readString(output, UTF_8)).isZero();
    return Files.readAllLines(output);
  }
}
