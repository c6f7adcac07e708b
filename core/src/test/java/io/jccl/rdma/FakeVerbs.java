package io.jccl.rdma;

import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.os.RawMemory;
import io.jccl.testing.Gcc;
import io.jccl.testing.ProcessRanks;
import java.io.InputStream;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;

/**
 * Runs tests on {@code verbs.c}, a fake libibverbs, which needs a process of its own. All scenarios
 * of a class share one JVM, to save start-up time.
 */
public final class FakeVerbs {
  /** Marks a static method as a test scenario. It starts on a machine that has the device roce0. */
  @Retention(RetentionPolicy.RUNTIME)
  public @interface Scenario {}

  /** The index of the device rail0 among the models of {@code verbs.c}. */
  private static final int FIRST_RAIL = 7;

  private FakeVerbs() {}

  public static Stream<DynamicTest> run(Class<?> test, Path folder) throws Exception {
    try (InputStream source = FakeVerbs.class.getResourceAsStream("verbs.c")) {
      Gcc.compile(
          new String(source.readAllBytes(), UTF_8),
          folder.resolve("libibverbs.so.1"),
          "-shared",
          "-fPIC",
          "-Wl,-Bsymbolic", // libjvm has some of the same names
          "-pthread");
    }
    String inherited = System.getenv("LD_LIBRARY_PATH");
    String printed =
        ProcessRanks.runSingleProcess(
            Map.of(
                "LD_LIBRARY_PATH",
                inherited == null ? folder.toString() : folder + ":" + inherited,
                "SYSFS_PATH",
                folder.toString(),
                "JAVA_TOOL_OPTIONS",
                "-XX:TieredStopAtLevel=1",
                "SCENARIO_CLASS",
                test.getName()),
            FakeVerbs.class,
            "runInThisProcess");
    return scenarios(test).stream()
        .map(Method::getName)
        .map(
            name ->
                DynamicTest.dynamicTest(name, () -> assertThat(printed).contains(passed(name))));
  }

  private static String passed(String scenario) {
    return scenario + " has passed";
  }

  private static List<Method> scenarios(Class<?> test) {
    return Arrays.stream(test.getDeclaredMethods())
        .filter(method -> method.isAnnotationPresent(Scenario.class))
        .sorted(Comparator.comparing(Method::getName))
        .toList();
  }

  @ProcessRanks.NeedsFullJit
  static void runInThisProcess() throws Exception {
    for (Method scenario : scenarios(Class.forName(System.getenv("SCENARIO_CLASS")))) {
      reset();
      scenario.setAccessible(true);
      try {
        scenario.invoke(null);
        assertThat(get("violations")).as("misuses of verbs").isZero();
        assertThat(get("registered_bytes")).as("bytes left registered").isZero();
        assertThat(get("objects")).as("verbs objects left").isZero();
        assertThat(Thread.getAllStackTraces().keySet())
            .noneMatch(thread -> thread.getName().startsWith("jccl-rdma"));
        System.out.println(passed(scenario.getName()));
      } catch (InvocationTargetException | AssertionError e) {
        System.out.println(scenario.getName() + " has failed");
        e.printStackTrace(System.out);
      }
    }
  }

  private static void reset() throws Exception {
    install("roce0");
    call("unplug", ~0);
    call("limit_locked_memory", -1);
    clear("violations delay_micros frozen has_dma_buf has_peer_memory misroutes_gpu_dma");
    clear("holds_reads");
    set("max_inline", 256);
    clearCounts();
  }

  public static void clearCounts() {
    clear("events data_requests inline_requests control_writes source_bytes target_bytes");
    clear("plain_writes read_requests slot_headers slot_credits");
    clear("pairs_used granted_requests relaxed_regions strict_regions");
    IntStream.range(0, 4).forEach(rail -> RawMemory.setRelease(sentBytesAddress(rail), 0));
  }

  private static void clear(String variables) {
    Arrays.stream(variables.split(" ", -1)).forEach(name -> set(name, 0));
  }

  /** Makes the kernel appear to have exactly these devices. */
  public static void install(String... devices) throws Exception {
    Path folder = Files.createDirectories(Path.of(System.getenv("SYSFS_PATH"), "class/infiniband"));
    try (Stream<Path> present = Files.list(folder)) {
      for (Path device : present.toList()) {
        Files.delete(device);
      }
    }
    for (String device : devices) {
      Files.createDirectory(folder.resolve(device));
    }
  }

  public static long get(String variable) {
    return RawMemory.getAcquire(symbol(variable).address());
  }

  /** Returns what the devices rail0 to rail3, between which there is no path, have each sent. */
  public static List<Long> bytesByRail() {
    return IntStream.range(0, 4)
        .mapToObj(rail -> RawMemory.getAcquire(sentBytesAddress(rail)))
        .toList();
  }

  private static long sentBytesAddress(int rail) {
    return symbol("sent_bytes").address() + (long) Long.BYTES * (FIRST_RAIL + rail);
  }

  /** Takes the port of one of the devices rail0 to rail3 down, or brings it back. */
  public static void setRailUp(int rail, boolean isUp) {
    call("unplug", isUp ? ~(FIRST_RAIL + rail) : FIRST_RAIL + rail);
  }

  public static void set(String variable, long value) {
    RawMemory.setRelease(symbol(variable).address(), value);
  }

  /** Counts the bytes that adapters read from one range, and write to another. */
  public static void watch(MemorySegment source, MemorySegment target) {
    set("source_start", source.address());
    set("source_end", source.address() + source.byteSize());
    set("target_start", target.address());
    set("target_end", target.address() + target.byteSize());
    clearCounts();
  }

  public static void call(String function, long argument) {
    try {
      Linker.nativeLinker()
          .downcallHandle(symbol(function), FunctionDescriptor.ofVoid(JAVA_LONG))
          .invokeExact(argument);
    } catch (Throwable t) {
      throw new AssertionError(t);
    }
  }

  static MemorySegment symbol(String name) {
    return SymbolLookup.libraryLookup("libibverbs.so.1", Arena.global()).findOrThrow(name);
  }
}
