package io.jccl.cli.doctor;

import com.sun.management.HotSpotDiagnosticMXBean;
import io.jccl.settings.Version;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.Properties;
import java.util.stream.Stream;

/** Checks the JDK, and the flags that the environment adds to every JVM. */
final class JavaChecks {
  private static final String ID = "java";
  private static final int MIN_JAVA_VERSION = 25;
  private static final int MIN_VECTOR_BYTES = 16;
  private static final String FLAGS =
      "--add-modules jdk.incubator.vector --enable-native-access=ALL-UNNAMED";
  private static final String FLAG_VARIABLES =
      "JAVA_TOOL_OPTIONS, JDK_JAVA_OPTIONS or _JAVA_OPTIONS";

  private JavaChecks() {}

  static List<Check> run() {
    String home = System.getProperty("java.home");
    List<Check> checks = new ArrayList<>();
    checks.add(
        Check.ok(ID, "jccl %s on Java %s in %s".formatted(Version.TEXT, Runtime.version(), home)));
    checks.add(simd());
    checks.add(Check.info(ID, "your programs need " + FLAGS + ", which jccl run adds"));
    checkJavaOnPath(System.getenv().getOrDefault("PATH", ""))
        .ifPresent(old -> checks.add(Check.info(ID, old + "; use " + home + "/bin/java")));
    return checks;
  }

  private static Check simd() {
    if (ModuleLayer.boot().findModule("jdk.incubator.vector").isEmpty()) {
      return Check.warning(
          ID, "reductions are slower without the Vector API", "start Java with " + FLAGS);
    }
    if (vmOption("UseCompiler").equals(Optional.of("false"))
        || vmOption("TieredStopAtLevel").filter(level -> !level.equals("4")).isPresent()) {
      return Check.warning(
          ID,
          "the optimising compiler is off, so reductions run without SIMD",
          "remove -Xint and -XX:TieredStopAtLevel from " + FLAG_VARIABLES);
    }
    Optional<Integer> bytes = vmOption("MaxVectorSize").map(Integer::valueOf);
    if (bytes.isEmpty()) {
      return Check.info(ID, "this JVM does not report its vector width");
    }
    String text = "reductions use vectors of " + 8 * bytes.get() + " bits";
    return bytes.get() >= MIN_VECTOR_BYTES
        ? Check.ok(ID, text)
        : Check.warning(ID, text, "remove -XX:MaxVectorSize from " + FLAG_VARIABLES);
  }

  private static Optional<String> vmOption(String name) {
    try {
      return Optional.ofNullable(ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class))
          .map(hotSpot -> hotSpot.getVMOption(name).getValue());
    } catch (IllegalArgumentException unknown) {
      return Optional.empty();
    }
  }

  /**
   * Returns a message if the {@code java} on the PATH, which a launcher would start, is too old
   * according to its JDK's release file.
   */
  static Optional<String> checkJavaOnPath(String path) {
    return Stream.of(path.split(File.pathSeparator))
        .map(folder -> Path.of(folder, "java"))
        .filter(Files::isExecutable)
        .findFirst()
        .flatMap(
            java ->
                version(java)
                    .filter(
                        version -> Integer.parseInt(version.split("\\D", 2)[0]) < MIN_JAVA_VERSION)
                    .map(old -> "%s is Java %s, too old for jccl".formatted(java, old)));
  }

  private static Optional<String> version(Path java) {
    try (InputStream in = Files.newInputStream(java.toRealPath().resolveSibling("../release"))) {
      Properties release = new Properties();
      release.load(in);
      return Optional.of(release.getProperty("JAVA_VERSION", "").replace("\"", ""))
          .filter(version -> version.matches("\\d{1,4}(\\D.*)?"));
    } catch (IOException | IllegalArgumentException noJdk) {
      return Optional.empty();
    }
  }
}
