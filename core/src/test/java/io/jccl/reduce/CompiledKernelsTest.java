package io.jccl.reduce;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.DataType;
import io.jccl.call.ReduceOpKind;
import io.jccl.wait.WarmUp;
import java.io.File;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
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
  void keepsArrayKernelsWithoutC2() throws Exception {
    List<String> cases = List.of(MOST_COMMON);
    assertThat(runChild(onClassPath(VECTORS, "-XX:TieredStopAtLevel=1"), cases))
        .containsAll(expectedLines("array", cases));
  }

  @Test
  void keepsArrayKernelsWithoutTheModuleAndSaysSoOnce() throws Exception {
    Path loaded = folder.resolve("classes");
    List<String> cases = List.of(MOST_COMMON, "BFLOAT16,AVG,3,ARRAY", "INT64,MAX,2,FOREIGN");
    List<String> output = runChild(onClassPath("-Xlog:class+load:file=" + loaded), cases);
    assertThat(output).containsAll(expectedLines("array", cases));
    assertThat(output).filteredOn(line -> line.contains(ADVICE)).hasSize(1);
    assertThat(Files.readAllLines(loaded))
        .anyMatch(line -> line.contains("ArrayKernel"))
        .noneMatch(line -> line.contains("reduce.Vectors") || line.contains("incubator.vector"));
  }

  @Test
  void aWarmUpNeedsDemandAndStopsWithItsReducer() throws Exception {
    assertThat(runChild(onClassPath(Demand.class, VECTORS), List.of()))
        .containsSubsequence("little: idle", "closed: array", "open: vector");
  }

  /** Prints whether a warm-up runs after a few calls, and what two warm-ups leave selected. */
  static final class Demand {
    private static final int MEGABYTE = 1 << 20;
    private static final MemorySegment MEMORY = Arena.global().allocate(MEGABYTE);

    private Demand() {}

    public static void main(String[] args) throws InterruptedException {
      try (Reducer reducer = new Reducer(2)) {
        reduce(reducer, 20);
        System.out.println(WarmUp.isAnyRunning() ? "little: running" : "little: idle");
        while (!WarmUp.isAnyRunning()) {
          reduce(reducer, 1);
        }
      }
      report("closed");
      try (Reducer reducer = new Reducer(2)) {
        reduce(reducer, 1);
        report("open");
      }
    }

    private static void reduce(Reducer reducer, int megabytes) {
      for (int call = 0; call < megabytes; call++) {
        reducer.setInput(0, MEMORY, 0, 1);
        reducer.setInput(1, MEMORY, 0, 1);
        reducer.reduce(DataType.FLOAT32, ReduceOpKind.SUM, MEMORY, 0, MEGABYTE / Float.BYTES);
      }
    }

    private static void report(String when) throws InterruptedException {
      CompiledKernelsMain.awaitWarmUp();
      KernelSpec spec = KernelSpec.of(DataType.FLOAT32, ReduceOpKind.SUM, 1, true, true, 1, 0);
      System.out.println(when + (VectorKernel.of(spec).isAdopted() ? ": vector" : ": array"));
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
