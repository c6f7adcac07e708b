package io.jccl.testing;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.Communicator;
import io.jccl.launch.JobSecret;
import java.io.IOException;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import java.util.function.IntFunction;
import java.util.stream.Stream;

/**
 * Runs ranks as real processes. Each process calls a static method of a test class, which is given
 * by name. The method takes either the rank's communicator or no argument.
 */
public final class ProcessRanks implements AutoCloseable {
  /**
   * Marks a rank's method whose JVM needs C2 and the vector module. A method whose warnings are
   * counted needs this too, because a missing vector module causes a warning. Other methods run
   * with C1 only, since compiling would take most of a short process's time.
   */
  @Retention(RetentionPolicy.RUNTIME)
  public @interface NeedsFullJit {}

  /** The limit of a wait, which then fails with the ranks' output. */
  private static final int WAIT_SECONDS = 100;

  private final List<Process> processes = new ArrayList<>();
  private final List<Path> outputFiles = new ArrayList<>();

  /** Runs all ranks, asserts that each exits with status 0, and returns their output by rank. */
  public static List<String> run(int size, Class<?> testClass, String method) throws Exception {
    try (ProcessRanks job = start(size, testClass, method)) {
      List<String> printed = new ArrayList<>();
      for (int rank = 0; rank < size; rank++) {
        printed.add(job.awaitSuccess(rank));
      }
      return printed;
    }
  }

  /** Runs one process with these environment variables. Returns what it printed. */
  public static String runSingleProcess(
      Map<String, String> environment, Class<?> testClass, String method) throws Exception {
    try (ProcessRanks job = new ProcessRanks()) {
      job.startProcess(List.of(), environment, testClass, method);
      return job.awaitSuccess(0);
    }
  }

  public static ProcessRanks start(int size, Class<?> testClass, String method) throws IOException {
    return start(size, testClass, method, _ -> List.of());
  }

  /** Starts the ranks, each with a prefix before its command, such as {@code env NAME=value}. */
  public static ProcessRanks start(
      int size, Class<?> testClass, String method, IntFunction<List<String>> prefix)
      throws IOException {
    ProcessRanks job = new ProcessRanks();
    Map<String, String> environment = new HashMap<>();
    environment.put("JCCL_SIZE", "" + size);
    environment.put("JCCL_SECRET", JobSecret.generate());
    environment.put("JCCL_JOB", UUID.randomUUID().toString());
    for (int rank = 0; rank < size; rank++) {
      environment.put("JCCL_RANK", "" + rank);
      job.startProcess(prefix.apply(rank), environment, testClass, method);
    }
    return job;
  }

  private void startProcess(
      List<String> prefix, Map<String, String> environment, Class<?> testClass, String method)
      throws IOException {
    outputFiles.add(Files.createTempFile("jccl-rank", ".txt"));
    ProcessBuilder builder =
        new ProcessBuilder(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "--enable-native-access=ALL-UNNAMED",
                "-Xmx512m",
                "-cp",
                System.getProperty("java.class.path"),
                ProcessRanks.class.getName(),
                testClass.getName(),
                method)
            .redirectErrorStream(true)
            .redirectOutput(outputFiles.getLast().toFile());
    builder.command().addAll(1, compilerOptions(findMethod(testClass, method)));
    builder.command().addAll(0, prefix);
    builder.environment().put("JCCL_TIMEOUT", "60");
    builder.environment().putAll(environment);
    processes.add(builder.start());
  }

  private static List<String> compilerOptions(Method method) {
    return method.isAnnotationPresent(NeedsFullJit.class)
        ? List.of("--add-modules=jdk.incubator.vector")
        : List.of("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC");
  }

  private static Method findMethod(Class<?> testClass, String name) {
    return Stream.of(testClass.getDeclaredMethods())
        .filter(method -> method.getName().equals(name))
        .findFirst()
        .orElseThrow(() -> new AssertionError(testClass + " has no method " + name));
  }

  public Process process(int rank) {
    return processes.get(rank);
  }

  /** Waits for a rank to exit with status 0. Returns what it printed. */
  public String awaitSuccess(int rank) throws Exception {
    boolean exited = process(rank).waitFor(WAIT_SECONDS, TimeUnit.SECONDS);
    List<String> printed = new ArrayList<>();
    for (Path outputFile : outputFiles) {
      printed.add(Files.readString(outputFile));
    }
    assertThat(exited).as("rank %d exited; the ranks printed %s", rank, printed).isTrue();
    assertThat(process(rank).exitValue()).as("exit status; the ranks printed %s", printed).isZero();
    return printed.get(rank);
  }

  /** Waits until a rank has printed some text. Returns all that it has printed so far. */
  public String awaitOutput(int rank, String text) throws Exception {
    long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(WAIT_SECONDS);
    while (true) {
      boolean mayPrintMore = process(rank).isAlive() && System.nanoTime() - deadline < 0;
      String printed = Files.readString(outputFiles.get(rank));
      if (printed.contains(text) || !mayPrintMore) {
        assertThat(printed).as("the output of rank %d", rank).contains(text);
        return printed;
      }
      Thread.sleep(10);
    }
  }

  /**
   * Waits until all ranks have printed some text. A test needs this before it injects a fault,
   * since that fails whichever call a slower rank is still in.
   */
  public void awaitOutputOfAll(String text) throws Exception {
    for (int rank = 0; rank < processes.size(); rank++) {
      awaitOutput(rank, text);
    }
  }

  @Override
  public void close() throws IOException {
    processes.forEach(Process::destroyForcibly);
    for (Path outputFile : outputFiles) {
      Files.delete(outputFile);
    }
  }

  /** Runs one rank. The arguments are the names of the test class and of its method. */
  public static void main(String[] arguments) throws Throwable {
    Method method = findMethod(Class.forName(arguments[0]), arguments[1]);
    method.setAccessible(true);
    try (Communicator comm =
        method.getParameterCount() == 0 ? null : Communicator.fromEnvironment()) {
      method.invoke(null, comm == null ? new Object[0] : new Object[] {comm});
    } catch (InvocationTargetException e) {
      throw e.getCause();
    }
  }
}
