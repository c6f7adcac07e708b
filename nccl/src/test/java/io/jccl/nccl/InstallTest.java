package io.jccl.nccl;

import static io.jccl.nccl.Programs.JCCL;
import static io.jccl.nccl.Programs.ROOT;
import static io.jccl.nccl.Programs.SCENARIOS;
import static io.jccl.nccl.Programs.TARGET;
import static java.nio.file.StandardCopyOption.COPY_ATTRIBUTES;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.jccl.nccl.Programs.Result;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

/**
 * Tests the ways in which programs get the library: {@code jccl exec}, a package's layout, and
 * linking.
 */
@EnabledOnOs(OS.LINUX)
@Tag("slow")
class InstallTest {
  @TempDir Path folder;

  @Test
  void execReplacesItsProcessWithTheProgram() throws Exception {
    String script = "echo $PPID \"$1\" $(grep -c libjvm /proc/$$/maps); kill -TERM $$";
    Result result = Programs.run(Programs.command(JCCL, "exec", "sh", "-c", script, "sh", "-a  b"));
    assertThat(result).isEqualTo(new Result(143, ProcessHandle.current().pid() + " -a  b 0\n", ""));
  }

  @Test
  void execOverridesABundledNccl() throws Exception {
    Files.writeString(folder.resolve("other.c"), "int ncclGetVersion(int *v) { return *v = 1; }");
    Files.writeString(
        folder.resolve("main.c"),
        "int ncclGetVersion(int *); int main(void) { int v; return ncclGetVersion(&v); }");
    shell(
        "cc -shared -Wl,-soname,libnccl.so.2 -o libnccl.so.2 other.c"
            + " && cc main.c libnccl.so.2 -Wl,--disable-new-dtags,-rpath,\"$PWD\"");
    String program = folder.resolve("a.out").toString();
    assertThat(Programs.run(Programs.command(program)).status()).isEqualTo(1);
    Programs.succeed(Programs.command(JCCL, "exec", "--", program));
  }

  @Test
  void execPrintsHelpAndNamesAMissingProgram() throws Exception {
    assertThat(Programs.succeed(Programs.command(JCCL, "exec", "-h"))).contains("Examples:");
    Result missing = Programs.run(Programs.command(JCCL, "exec", "no-such-program", "-x"));
    assertThat(missing.status()).isEqualTo(2);
    assertThat(missing.err()).contains("cannot run no-such-program");
  }

  @Test
  void worksInTheInstalledLayout() throws Exception {
    Path home = install();
    String jccl = Files.createSymbolicLink(folder.resolve("jccl"), home.resolve("bin/jccl")) + "";
    assertThat(Programs.succeed(Programs.command(jccl, "classpath")))
        .isEqualTo(home + "/jars/jccl.jar\n");
    ProcessBuilder command = Programs.command(jccl, "exec", SCENARIOS, "no_jvm_yet");
    Path classes = folder.resolve("classes");
    command.environment().put("JCCL_CACHE_DIR", "/dev/null/no folder");
    Programs.succeed(command);
    command.environment().put("JCCL_CACHE_DIR", folder.resolve("a cache").toString());
    command.environment().put("_JAVA_OPTIONS", "-Xlog:class+load:file=" + classes);
    Programs.succeed(command);
    assumeTrue(Files.exists(Path.of(System.getProperty("java.home"), "lib/server/classes.jsa")));
    assertThat(classes).content().contains("io.jccl.nccl.NcclGroup source: shared objects file");
  }

  @Test
  void saysInOneLineThatThereIsNoJdk() throws Exception {
    Path home = install();
    Path javaHomeScript = home.resolve("bin/java-home");
    Files.writeString(
        javaHomeScript, Files.readString(javaHomeScript).replace("min_java=25", "min_java=9999"));
    ProcessBuilder command = Programs.command(SCENARIOS, "jvm_start_fails");
    command.environment().put("LD_LIBRARY_PATH", home.resolve("lib").toString());
    Result result = Programs.run(command);
    assertThat(result.status()).isZero();
    assertThat(result.err()).hasLineCount(1).contains("needs a JDK", "JAVA_HOME", result.out());
  }

  @Test
  void aCppProgramBuildsWithPkgConfig() throws Exception {
    Files.writeString(
        folder.resolve("main.cc"),
        """
        #include <nccl.h>
        int main() {
          ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
          static_assert(sizeof config == 96 && offsetof(ncclConfig_t, commName) == 48, "");
          int version = 0;
          return ncclGetVersion(&version) || version != (int)config.version;
        }
        """);
    shell(
        "c++ -Wall -Wextra -Wpedantic -Werror main.cc $(PKG_CONFIG_PATH='%s/pkgconfig' pkg-config"
                .formatted(TARGET)
            + " --cflags --libs 'nccl >= 2.28') && ./a.out");
  }

  @Test
  void exportsTheHeadersFunctionsAndThoseThatFrameworksLinkAndNothingElse() throws Exception {
    List<String> symbols =
        shell("nm -D --defined-only -j '" + TARGET + "/libnccl.so.2'").lines().toList();
    List<String> declared =
        Pattern.compile("(nccl\\w+)\\(")
            .matcher(Files.readString(TARGET.resolve("include/nccl.h")))
            .results()
            .map(match -> match.group(1))
            .toList();
    assertThat(declared).contains("ncclAllReduce").allMatch(name -> symbols.contains("p" + name));
    assertThat(symbols)
        .containsAll(declared)
        .contains("ncclDevCommCreate", "ncclDevCommDestroy", "ncclCommQueryProperties")
        .contains("ncclTeamLsa", "ncclTeamWorld")
        .allMatch(name -> name.matches("p?nccl.*"));
  }

  private String shell(String script) throws Exception {
    return Programs.succeed(Programs.command("sh", "-c", script).directory(folder.toFile()));
  }

  private Path install() throws IOException {
    Path home = folder.toRealPath().resolve("a prefix/lib/jccl");
    copy(home.resolve("bin"), "bin/jccl", "bin/java-home");
    copy(home.resolve("lib"), "nccl/target/libnccl.so.2");
    copy(home.resolve("jars"), "core/target/jccl.jar", "nccl/target/jccl-nccl.jar");
    copy(home.resolve("jars"), "cli/target/jccl-cli.jar");
    copy(home.resolve("jars"), "cli/target/lib/picocli.jar", "cli/target/lib/gson.jar");
    return home;
  }

  private static void copy(Path to, String... files) throws IOException {
    for (String file : files) {
      Path from = ROOT.resolve(file);
      Files.copy(from, Files.createDirectories(to).resolve(from.getFileName()), COPY_ATTRIBUTES);
    }
  }
}
