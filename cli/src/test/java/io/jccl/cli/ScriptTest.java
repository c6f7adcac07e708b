package io.jccl.cli;

import static java.nio.file.StandardCopyOption.COPY_ATTRIBUTES;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.jccl.cli.Jccl.Result;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

/**
 * Tests bin/jccl and bin/java-home in a fresh checkout, with a fake Maven that copies the real
 * jars.
 */
@EnabledOnOs(OS.LINUX)
class ScriptTest {
  private static final String FAKE_MAVEN_WITHOUT_STAMP =
      """
      echo build >>../builds
      echo chatter
      sleep 0.3
      mkdir -p core/target
      cp "$REAL/core/target/jccl.jar" core/target
      cp -R "$REAL/cli/target/lib" "$REAL/cli/target/jccl-cli.jar" cli/target
      """;

  private static final String FAKE_MAVEN = FAKE_MAVEN_WITHOUT_STAMP + ": >cli/target/built";

  @TempDir Path folder;
  private Path checkout;
  private Path tools;

  @BeforeEach
  void makeCheckout() throws IOException {
    checkout = folder.toRealPath().resolve("a checkout");
    for (String file :
        List.of("bin/jccl", "bin/java-home", "pom.xml", "core/pom.xml", "cli/pom.xml")) {
      Files.createDirectories(checkout.resolve(file).getParent());
      Files.copy(Jccl.ROOT.resolve(file), checkout.resolve(file), COPY_ATTRIBUTES);
    }
    Files.createDirectories(checkout.resolve("core/src/main"));
    Files.createDirectories(checkout.resolve("cli/src/main"));
    tools = Files.createDirectory(folder.resolve("tools"));
    for (String tool : List.of("readlink", "find", "mkdir", "rm", "flock", "cat", "cp", "sleep")) {
      writeScript(tools.resolve(tool), "exec '" + onPath(tool) + "' \"$@\"");
    }
    Files.createSymbolicLink(folder.resolve("a link"), Path.of("a checkout/bin/jccl"));
  }

  @Test
  void buildsOnceWhenSeveralStartTogether() throws Exception {
    writeScript(tools.resolve("mvn"), FAKE_MAVEN);
    List<Process> started = new ArrayList<>();
    for (int i = 0; i < 3; i++) {
      started.add(classpath().start());
    }
    for (Process process : started) {
      assertThat(Jccl.finish(process).out()).isEqualTo(checkout + "/core/target/jccl.jar\n");
    }
    assertThat(buildCount()).isEqualTo(1);
  }

  @Test
  void buildsAgainOnlyWhenASourceIsNewer() throws Exception {
    writeScript(tools.resolve("mvn"), FAKE_MAVEN);
    assertThat(Jccl.run(classpath()).err()).contains("building", "chatter");
    assertThat(Jccl.run(classpath()).err()).isEmpty();
    Files.writeString(checkout.resolve("core/src/main/New.java"), "");
    assertThat(Jccl.run(classpath()).status()).isZero();
    assertThat(buildCount()).isEqualTo(2);
  }

  @Test
  void doesNotTrustTheJarsOfAFailedBuild() throws Exception {
    writeScript(tools.resolve("mvn"), FAKE_MAVEN_WITHOUT_STAMP + "exit 1");
    for (int attempt = 1; attempt <= 2; attempt++) {
      Result result = Jccl.run(classpath());
      assertThat(result.status()).isEqualTo(1);
      assertThat(result.err()).contains("the build failed");
      assertThat(buildCount()).isEqualTo(attempt);
    }
  }

  @Test
  void saysWhenMavenIsMissing() throws Exception {
    Result result = Jccl.run(classpath());
    assertThat(result.status()).isEqualTo(1);
    assertThat(result.err()).contains("needs Maven");
  }

  @Test
  void theBuildThatRunsTheseTestsCountsAsUpToDate() throws Exception {
    Path jar = Jccl.ROOT.resolve("cli/target/jccl-cli.jar");
    FileTime built = Files.getLastModifiedTime(jar);
    assertThat(Jccl.run("classpath").err()).isEmpty();
    assertThat(Files.getLastModifiedTime(jar)).isEqualTo(built);
  }

  @Test
  void theCdsArchiveMatchesTheJars() throws Exception {
    assumeTrue(System.getProperty("java.vm.info").contains("sharing"), "this JDK has no archive");
    ProcessBuilder command = Jccl.line("--version");
    // With -Xshare:on, an archive that does not match the jars is a fatal error.
    command.environment().put("JDK_JAVA_OPTIONS", "-Xshare:on");
    assertThat(Jccl.run(command).status()).isZero();
  }

  @Test
  void prefersJavaHomeAndThenThePathButOnlyIfNewEnough() throws Exception {
    Path onPath = fakeJdk("on path", "26-ea");
    Files.createSymbolicLink(tools.resolve("java"), onPath.resolve("bin/java"));
    Path recent = fakeJdk("recent", "25.0.1");
    assertThat(javaHome(recent)).isEqualTo(recent + "\n");
    assertThat(javaHome(fakeJdk("old", "17.0.15"))).isEqualTo(onPath + "\n");
    assertThat(javaHome(fakeJdk("ancient", "1.8.0_452"))).isEqualTo(onPath + "\n");
    assertThat(javaHome(folder.resolve("missing"))).isEqualTo(onPath + "\n");
  }

  private String javaHome(Path preferred) throws Exception {
    ProcessBuilder command = classpath().command(checkout.resolve("bin/java-home").toString());
    command.environment().put("JAVA_HOME", preferred.toString());
    return Jccl.run(command).out();
  }

  private Path fakeJdk(String name, String version) throws IOException {
    Path home = folder.toRealPath().resolve(name);
    Files.createDirectories(home.resolve("bin"));
    writeScript(home.resolve("bin/java"), "");
    writeScript(home.resolve("bin/javac"), "");
    Files.writeString(home.resolve("release"), "JAVA_VERSION=\"" + version + "\"\n");
    return home;
  }

  private ProcessBuilder classpath() {
    ProcessBuilder command =
        Jccl.command().command("../a link", "classpath").directory(tools.toFile());
    command.environment().put("PATH", tools.toString());
    command.environment().put("REAL", Jccl.ROOT.toString());
    return command;
  }

  private int buildCount() throws IOException {
    return Files.readAllLines(folder.resolve("builds")).size();
  }

  private static void writeScript(Path file, String text) throws IOException {
    Files.writeString(file, "#!/bin/sh\n" + text);
    Files.setPosixFilePermissions(file, PosixFilePermissions.fromString("rwx------"));
  }

  private static Path onPath(String tool) {
    return Stream.of(System.getenv("PATH").split(":"))
        .map(directory -> Path.of(directory, tool))
        .filter(Files::isExecutable)
        .findFirst()
        .orElseThrow();
  }
}
