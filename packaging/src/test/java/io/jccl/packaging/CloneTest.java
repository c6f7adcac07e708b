package io.jccl.packaging;

import static io.jccl.packaging.Shell.ROOT;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.jccl.manual.Snippet;
import io.jccl.settings.Version;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.MethodOrderer.OrderAnnotation;
import org.junit.jupiter.api.Order;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestMethodOrder;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** Follows a new user's first steps, in a clone of the last commit. */
@Timeout(400)
@TestMethodOrder(OrderAnnotation.class)
@Tag("slow")
class CloneTest {
  private static final String PAGE = "docs/install.md";

  @TempDir private static Path folder;
  private static Shell shell;

  @BeforeAll
  static void cloneTheProject() throws IOException {
    assumeTrue(Files.exists(ROOT.resolve(".git")), "this is no git checkout");
    Path repository = folder.resolve("repository");
    linkRepositoryWithoutJccl(Path.of(System.getProperty("jccl.repository")), repository);
    shell = new Shell(folder).set("MAVEN_OPTS", "-Dmaven.repo.local=" + repository);
    shell.run("git clone -q --depth 1 \"file://$ROOT\" jccl");
  }

  /** Deletes the symbolic links, because JUnit would warn about each one. */
  @AfterAll
  static void deleteLinks() {
    new Shell(folder).run("find . -type l -delete");
  }

  @Test
  @Order(1)
  void theReadmesCommandsBuildWhatTheyNeed() {
    ExpectedOutput.assertTimings(
        shell.run("cd jccl; " + Snippet.line("README.md", "bin/jccl perf")));
    ExpectedOutput.assertSums(shell.run("cd jccl; " + Snippet.line("README.md", "bin/jccl run")));
  }

  @Test
  @Order(2)
  void aMavenProjectWorksOnTheClassPathAndTheModulePath() throws IOException {
    shell.run("cd jccl; " + Snippet.line(PAGE, "make install-maven"));
    assertThat(contents("jccl", "sources")).contains("io/jccl/Communicator.java");
    assertThat(contents("jccl", "javadoc")).contains("/Communicator.html").doesNotContain("engine");
    assertThat(contents("jccl-spark", "sources")).contains("io/jccl/spark/SparkRanks.java");
    assertThat(contents("jccl-spark", "javadoc")).contains("/SparkRanks.html");

    writeProject(folder.resolve("app"));
    shell.run(
        """
        cd app
        mvn -B -q compiler:compile org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies
        """);
    assertThat(shell.run("ls app/target/dependency")).isEqualTo("jccl-" + Version.TEXT + ".jar\n");
    shell.prependToPath(folder.resolve("jccl/bin"));
    for (String start : new String[] {"java --add-modules", "java --enable-native-access"}) {
      Shell.Result result = shell.tryRun("cd app; jccl run -n 2 $JAVA_HOME/bin/" + line(start));
      assertThat(result.err()).doesNotContain("restricted method", "jccl");
      ExpectedOutput.assertSums(result.out());
    }
  }

  private static String line(String start) {
    return Snippet.line(PAGE, start);
  }

  /**
   * Writes a Maven project with {@code First.java} as the class {@code app.Main} of the manual's
   * module.
   */
  private static void writeProject(Path project) throws IOException {
    Path sources = Files.createDirectories(project.resolve("src/main/java/app"));
    Files.writeString(project.resolve("pom.xml"), pom(Snippet.first(PAGE, "xml")));
    Files.writeString(sources.resolveSibling("module-info.java"), Snippet.first(PAGE, "java"));
    String first = Files.readString(ROOT.resolve("examples/First.java"));
    Files.writeString(
        sources.resolve("Main.java"),
        "package app; import java.util.*; %s }"
            .formatted(first.replace("void", "class Main { void")));
  }

  private static String pom(String dependency) {
    return """
    <project>
      <modelVersion>4.0.0</modelVersion>
      <groupId>example</groupId><artifactId>app</artifactId><version>1</version>
      <properties><maven.compiler.release>25</maven.compiler.release></properties>
      <dependencies>%s</dependencies>
      <build><plugins><plugin>
        <artifactId>maven-compiler-plugin</artifactId><version>3.14.1</version>
      </plugin></plugins></build>
    </project>
    """
        .formatted(dependency);
  }

  private static String contents(String artifact, String classifier) {
    return shell.run("jar -tf repository/io/jccl/%s/*/*-%s.jar".formatted(artifact, classifier));
  }

  /**
   * Creates a local Maven repository that links to everything in the user's except io.jccl. Nothing
   * is downloaded again, and the test installs no jccl in the user's repository.
   */
  private static void linkRepositoryWithoutJccl(Path userRepository, Path testRepository)
      throws IOException {
    Files.createDirectories(testRepository.resolve("io/jccl"));
    try (Stream<Path> top = Files.list(userRepository);
        Stream<Path> io = Files.list(userRepository.resolve("io"))) {
      for (Path group : Stream.concat(top, io).toList()) {
        Path link = testRepository.resolve(userRepository.relativize(group));
        if (Files.notExists(link)) {
          Files.createSymbolicLink(link, group);
        }
      }
    }
  }
}
