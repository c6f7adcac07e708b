package io.jccl.manual;

import static io.jccl.packaging.Shell.ROOT;
import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.regex.Pattern;
import java.util.spi.ToolProvider;
import java.util.stream.Stream;

/** Compiles the manual's Java against the library's exported package. */
final class JavaSnippets {
  private JavaSnippets() {}

  /** Wraps statements in a method, where they may use the class's fields without declaring them. */
  private static String wrapInClass(String statements) {
    return """
    import io.jccl.*;
    import module java.base;

    abstract class Snippet {
      Communicator comm;
      CudaDevice gpu;
      CudaStream stream;
      UniqueId id;
      Buffer in, out, part, whole, send, recv, data, gradients, sum;
      int n, rank, size, step, steps;

      abstract void apply(Buffer sum);
      abstract void trainOneEpoch();

      void run() throws Exception {
    %s
      }
    }
    """
        .formatted(statements);
  }

  /** A snippet is an excerpt of an example, a module's declaration, a program, or statements. */
  static void check(String text, Path scratch) throws IOException {
    if (isExcerpt(text)) {
      return;
    }
    boolean isModule = text.startsWith("module ");
    Path source = scratch.resolve(isModule ? "module-info.java" : "Snippet.java");
    Files.writeString(source, isModule || text.contains(" main(") ? text : wrapInClass(text));
    String library = ROOT.resolve("core/target/jccl.jar").toString();
    String[] arguments = {
      "-cp", scratch.toString(), "-p", library, "--add-modules=io.jccl", source.toString()
    };
    StringWriter messages = new StringWriter();
    PrintWriter out = new PrintWriter(messages);
    int status = ToolProvider.findFirst("javac").orElseThrow().run(out, out, arguments);
    assertThat(status).as("%s", messages).isZero();
  }

  /**
   * Whether the text is quoted from an example, which has its own test. A line of "..." matches any
   * number of lines.
   */
  private static boolean isExcerpt(String text) throws IOException {
    Pattern excerpt =
        Pattern.compile(
            Arrays.stream(code(text).split("(?m)^\\.\\.\\.\n", -1))
                .map(Pattern::quote)
                .collect(joining("(?s:.*)")));
    try (Stream<Path> files = Files.walk(ROOT.resolve("examples"))) {
      for (Path example : files.filter(file -> file.toString().endsWith(".java")).toList()) {
        if (excerpt.matcher(code(Files.readString(example))).find()) {
          return true;
        }
      }
    }
    return false;
  }

  private static String code(String text) {
    return text.lines().map(line -> line.replaceAll("// .*", "").strip() + "\n").collect(joining());
  }
}
