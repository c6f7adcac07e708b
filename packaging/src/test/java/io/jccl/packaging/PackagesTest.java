package io.jccl.packaging;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.jccl.manual.Page;
import io.jccl.manual.Snippet;
import io.jccl.packaging.Shell.Result;
import io.jccl.settings.Version;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Builds each package, installs it with its own tool into a temporary folder, and uses it there.
 */
@EnabledOnOs(OS.LINUX)
@Tag("slow")
class PackagesTest {
  /** With -o, make never rebuilds the jars under the tests that are running. */
  private static final String MAKE = "make -s -C \"$ROOT\" -o packaging/target/completion ";

  private static final String C_PROGRAM =
      """
      #include <nccl.h>
      int main(void) {
        ncclUniqueId id;
        ncclComm_t comm;
        int in = 7, out = 0;
        return ncclGetUniqueId(&id) || ncclCommInitRank(&comm, 1, id, 0) ||
               ncclAllReduce(&in, &out, 1, ncclInt32, ncclSum, comm, NULL) ||
               ncclCommDestroy(comm) || out != 7;
      }
      """;

  private Path folder;
  private Shell shell;

  @BeforeEach
  void openShell(@TempDir Path temporary) throws IOException {
    folder = temporary.toRealPath();
    shell = new Shell(folder).set("PACKAGES", folder).set("HOME", folder);
  }

  @Test
  void makeInstallAndUninstall() throws IOException {
    Path prefix = folder.resolve("Ann's tools");
    shell.set("PREFIX", "~/Ann's tools").run(MAKE + "install && " + MAKE + "install");

    assertWorks(prefix);
    ExpectedOutput.assertTimings(shell.run("jccl perf all_reduce -b 8 -e 8 -g 2 --device cpu"));
    assertThat(shell.run(completionScript("jccl perf --maxb"))).isEqualTo("--maxbytes\n");
    try (Stream<Path> files = Files.walk(prefix.resolve("share/doc/jccl"))) {
      assertThat(files.map(Path::toString).filter(name -> name.endsWith(".md")).map(Page::new))
          .isNotEmpty()
          .allSatisfy(page -> assertThat(page.brokenLinks()).as(page.name()).isEmpty());
    }

    shell.run(MAKE + "uninstall");
    assertThat(shell.run("find . ! -type d -path '*tools*'")).isEmpty();
  }

  @Test
  void tarArchive() throws IOException {
    shell.set("PACKAGES", "~").run(MAKE + "tar && tar -xf jccl-*-linux-*.tar.gz");
    Path prefix = folder.resolve("jccl-" + Version.TEXT);

    assertWorks(prefix);
    shell.set("PKG_CONFIG_PATH", prefix.resolve("lib/jccl/lib/pkgconfig"));
    shell.run("cc sum.c $(pkg-config --cflags --libs nccl) && ./a.out");
  }

  @Test
  void deb() throws IOException {
    assumeTrue(shell.has("dpkg-deb"), "dpkg is not installed");
    String dpkg =
        "PATH=$PATH:/usr/sbin:/sbin dpkg --root=\"$PWD/root\" --log=dpkg.log --force-not-root ";
    shell.run(MAKE + "deb && mkdir root");
    shell.run(dpkg + "--force-depends --install jccl_*.deb");

    assertWorks(folder.resolve("root/usr"));
    assertThat(shell.run("dpkg-deb --info jccl_*.deb"))
        .containsPattern("Depends: libc6 \\(>= 2\\.\\d+")
        .doesNotContain("Provides", "Conflicts", "shlibs", "triggers");

    shell.run(dpkg + "--remove jccl");
    assertThat(folder.resolve("root/usr/lib/jccl")).doesNotExist();
  }

  @Test
  void rpm() throws IOException {
    assumeTrue(shell.has("rpmbuild"), "rpmbuild is not installed");
    String rpm = "rpm --dbpath \"$PWD/database\" ";
    shell.run(MAKE + "rpm");
    shell.run(rpm + "--nodeps --prefix \"$PWD/usr\" --install jccl-*.rpm");

    assertWorks(folder.resolve("usr"));
    assertThat(shell.run(rpm + "--query --provides jccl")).contains("jccl").doesNotContain("nccl");

    shell.run(rpm + "--erase jccl");
    assertThat(folder.resolve("usr/lib/jccl")).doesNotExist();
  }

  @Test
  void installsAsNcclOnlyWhenAskedAndNeverOverwritesIt() throws IOException {
    Path nvidiaLibrary = Files.createDirectories(folder.resolve("usr/lib")).resolve("libnccl.so.2");
    Files.writeString(nvidiaLibrary, "NVIDIA's");
    shell.set("DESTDIR", folder).set("PREFIX", "/usr");

    assertThat(shell.tryRun(MAKE + "install AS_NCCL=1").err())
        .contains(nvidiaLibrary + " is not jccl's");
    assertThat(folder.resolve("usr/lib/jccl")).doesNotExist();
    shell.run(MAKE + "install && " + MAKE + "uninstall");
    assertThat(nvidiaLibrary).hasContent("NVIDIA's");

    Files.delete(nvidiaLibrary);
    Files.writeString(folder.resolve("sum.c"), C_PROGRAM);
    shell.run(MAKE + "install AS_NCCL=1");
    shell.run("cc sum.c -Iusr/include -Lusr/lib -lnccl && LD_LIBRARY_PATH=usr/lib ./a.out");
    shell.run(MAKE + "uninstall");
    assertThat(shell.run("find usr ! -type d")).isEmpty();
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          lib/jccl/pom.xml | install                 | is not an installed jccl
          lib/jccl/pom.xml | uninstall               | is not an installed jccl
          bin/jccl         | install                 | bin/jccl is not jccl
          bin/other        | uninstall               | has no jccl
          bin/other        | install AS_NCCL=yes     | expected 1 or 0
          bin/other        | install PREFIX=$PWD/a:b | has a colon
          lib              | install                 | cannot write
          """)
  void aMistakeIsNamedAndChangesNothing(String file, String goal, String message)
      throws IOException {
    Files.createDirectories(folder.resolve(file).getParent());
    Files.writeString(folder.resolve(file), "mine");

    Result result = shell.set("PREFIX", folder).tryRun(MAKE + goal);

    assertThat(result.status()).isNotZero();
    assertThat(result.err()).contains(message);
    assertThat(shell.run("find . ! -type d")).isEqualTo("./" + file + "\n");
    assertThat(folder.resolve(file)).hasContent("mine");
  }

  /**
   * Checks that Java and C programs run, and that no NCCL file is in a folder that a loader or
   * compiler searches.
   */
  private void assertWorks(Path prefix) throws IOException {
    shell.prependToPath(prefix.resolve("bin")).set("AT", prefix);
    assertThat(shell.run("jccl classpath")).isEqualTo(prefix + "/lib/jccl/jars/jccl.jar\n");
    shell.run("cp \"$AT/share/doc/jccl/examples/First.java\" .");
    ExpectedOutput.assertSums(shell.run(Snippet.line("docs/install.md", "jccl run -n 2 java -cp")));

    Files.writeString(folder.resolve("sum.c"), C_PROGRAM);
    shell.run("cc sum.c -I\"$AT/lib/jccl/include\" -L\"$AT/lib/jccl/lib\" -lnccl");
    shell.run("jccl exec ./a.out");
    assertThat(prefix.resolve("lib/jccl/jars/jccl-spark.jar")).isNotEmptyFile();
    assertThat(shell.run("cd \"$AT\" && find . -name '*nccl*' ! -path './share/doc/*'").lines())
        .isNotEmpty()
        .allMatch(file -> file.startsWith("./lib/jccl/"));
  }

  /** Returns a script that prints the completions that the Tab key would offer. */
  private static String completionScript(String line) {
    return """
    set +e; source "$AT/share/bash-completion/completions/jccl"
    COMP_LINE='%s'; COMP_WORDS=($COMP_LINE); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
    _complete_jccl; echo "${COMPREPLY[@]}"
    """
        .formatted(line);
  }
}
