package io.jccl.packaging;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;

/**
 * Runs bash scripts in one folder, as a user would. {@code $ROOT} is the checkout, and {@code java}
 * is the JDK that runs the tests.
 */
public final class Shell {
  public static final Path ROOT = Path.of(System.getProperty("jccl.root"));

  /**
   * The variables that are removed from the environment: the user's settings, and those that `make
   * test PREFIX=…` would pass down.
   */
  private static final String REMOVED_VARIABLES =
      "[NJ]CCL_(?!SOCKET_IFNAME|FLIGHT_DIR).*|MAKE.*|MFLAGS|PREFIX|DESTDIR|AS_NCCL|PACKAGES";

  private final Path folder;
  private final Map<String, String> variables = new HashMap<>();

  public record Result(int status, String out, String err) {}

  public Shell(Path folder) {
    this.folder = folder;
    String jdk = System.getProperty("java.home");
    set("ROOT", ROOT).set("JAVA_HOME", jdk).set("PATH", jdk + "/bin:" + System.getenv("PATH"));
  }

  public Shell set(String name, Object value) {
    variables.put(name, value.toString());
    return this;
  }

  public Shell prependToPath(Path commands) {
    return set("PATH", commands + ":" + variables.get("PATH"));
  }

  public boolean has(String command) {
    return tryRun("command -v " + command).status() == 0;
  }

  /** Runs a script in which every command must succeed, and returns its output. */
  public String run(String script) {
    Result result = tryRun(script);
    assertThat(result.status()).as("%s%n%s%s", script, result.out(), result.err()).isZero();
    return result.out();
  }

  public Result tryRun(String script) {
    try {
      Path out = Files.createTempFile("jccl", ".out");
      Path err = Files.createTempFile("jccl", ".err");
      try {
        int status = await(bash(script).redirectOutput(out.toFile()).redirectError(err.toFile()));
        return new Result(status, Files.readString(out), Files.readString(err));
      } finally {
        Files.delete(out);
        Files.delete(err);
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private ProcessBuilder bash(String script) {
    ProcessBuilder bash = new ProcessBuilder("bash", "-eo", "pipefail", "-c", script);
    bash.environment().keySet().removeIf(name -> name.matches(REMOVED_VARIABLES));
    bash.environment().putAll(variables);
    return bash.directory(folder.toFile());
  }

  private static int await(ProcessBuilder command) throws IOException {
    Process process = command.start();
    try {
      process.getOutputStream().close();
      return process.waitFor();
    } catch (InterruptedException e) {
      process.descendants().forEach(ProcessHandle::destroyForcibly);
      process.destroyForcibly();
      throw new IllegalStateException("timed out: " + command.command().getLast(), e);
    }
  }
}
