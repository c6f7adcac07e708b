package io.jccl.cli;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/** Runs {@code bin/jccl} in a separate process. */
final class Jccl {
  static final Path ROOT = Path.of(System.getProperty("jccl.root"));
  static final String COMMAND = ROOT.resolve("bin/jccl").toString();

  record Result(int status, String out, String err) {}

  private Jccl() {}

  static ProcessBuilder command(String... arguments) {
    List<String> words = new ArrayList<>(List.of(COMMAND));
    words.addAll(List.of(arguments));
    ProcessBuilder builder = new ProcessBuilder(words);
    builder
        .environment()
        .keySet()
        .removeIf(name -> name.matches("[NJ]CCL_(?!SOCKET_IFNAME|FLIGHT_DIR).*"));
    builder.environment().put("JAVA_HOME", System.getProperty("java.home"));
    return builder;
  }

  /** Builds the command from space-separated arguments. */
  static ProcessBuilder line(String arguments) {
    return command(arguments.split(" "));
  }

  static Result run(String arguments) throws Exception {
    return run(line(arguments));
  }

  static Result run(ProcessBuilder command) throws Exception {
    return finish(command.start());
  }

  /** Waits for the process, and for any other process that keeps its output open. */
  static Result finish(Process process) throws Exception {
    try {
      process.getOutputStream().close();
      CompletableFuture<String> out = read(process.getInputStream());
      CompletableFuture<String> err = read(process.getErrorStream());
      return new Result(process.waitFor(), out.get(), err.get());
    } finally {
      process.destroy();
    }
  }

  private static CompletableFuture<String> read(InputStream stream) {
    return CompletableFuture.supplyAsync(
        () -> {
          try (stream) {
            return new String(stream.readAllBytes(), UTF_8);
          } catch (IOException e) {
            throw new UncheckedIOException(e);
          }
        },
        task -> Thread.ofPlatform().daemon().start(task));
  }
}
