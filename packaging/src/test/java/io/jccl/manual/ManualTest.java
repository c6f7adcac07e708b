package io.jccl.manual;

import static io.jccl.packaging.Shell.ROOT;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.google.gson.JsonParser;
import io.jccl.packaging.Shell;
import java.io.StringReader;
import java.nio.file.Path;
import javax.xml.parsers.DocumentBuilderFactory;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.xml.sax.InputSource;
import org.yaml.snakeyaml.Yaml;

/**
 * Checks every code block in README.md and docs/ with the compiler or parser of its language, and
 * runs those that are fenced as {@code sh run}.
 */
class ManualTest {
  /** This page's Java and Scala need Spark, so jccl-spark's tests run them. */
  private static final String SPARK = "docs/spark.md";

  @TempDir private Path scratch;

  @ParameterizedTest(name = "{0}")
  @MethodSource("io.jccl.manual.Snippet#all")
  void compiles(Snippet snippet) throws Exception {
    String text = snippet.text();
    Shell shell = new Shell(ROOT).set("SNIPPET", text);
    switch (snippet.language()) {
      case "java", "scala" -> checkProgram(snippet);
      case "sh" -> ShellSnippets.check(snippet.lines().toList());
      case "sh run" -> {
        ShellSnippets.check(snippet.lines().toList());
        ShellSnippets.run(text, scratch);
      }
      case "console" ->
          ShellSnippets.check(
              snippet.lines().filter(l -> l.startsWith("$ ")).map(l -> l.substring(2)).toList());
      case "c" ->
          shell.run("cc -fsyntax-only -Wall -Werror -Inccl/src/main/include -xc - <<<$SNIPPET");
      case "python" ->
          shell.run("python3 -c 'import ast, sys; ast.parse(sys.argv[1])' \"$SNIPPET\"");
      case "json" -> assertThat(JsonParser.parseString(text).isJsonPrimitive()).isFalse();
      case "yaml" -> assertThat(new Yaml().loadAll(text)).isNotEmpty().doesNotContainNull();
      case "xml" ->
          DocumentBuilderFactory.newInstance()
              .newDocumentBuilder()
              .parse(new InputSource(new StringReader(text)));
      default ->
          assertThat(snippet.language())
              .as("%s: a block names a language that this test checks, or is text", snippet)
              .isEqualTo("text");
    }
  }

  private void checkProgram(Snippet snippet) throws Exception {
    if (snippet.page().equals(SPARK)) {
      assertThat(snippet.text())
          .as("jccl-spark's ManualTest runs only the first in each language")
          .isEqualTo(Snippet.first(SPARK, snippet.language()));
    } else {
      JavaSnippets.check(snippet.text(), scratch);
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiterString = " ! ",
      quoteCharacter = '`',
      textBlock =
          """
          java    ! comm.allReduce(in, out);                    ! allReduce
          java    ! io.jccl.settings.Settings.of(Map.of());     ! not visible
          sh      ! mpirun -n 2 jccl perf all_reduce --fast | wc ! --fast
          sh      ! java -cp "$(jccl class-path)" A.java        ! class-path
          sh      ! JCCL_TIME_OUT=1 jccl env                    ! JCCL_TIME_OUT
          sh      ! NCCL_DEBUG=LOUD jccl env                    ! LOUD
          sh      ! make instal                                 ! instal
          sh      ! java examples/Second.java                   ! Second.java
          sh run  ! jccl run -n 1 cat nothing.txt               ! nothing.txt: No such file
          console ! $ echo "open                                ! EOF
          c       ! int main(void) { return ncclNothing(); }    ! ncclNothing
          python  ! print(                                      ! SyntaxError
          rust    ! fn main() {}                                ! names a language
          """)
  void aWrongSnippetFails(String language, String text, String message) {
    assertThatThrownBy(() -> compiles(new Snippet("a page", language, text)))
        .hasMessageContaining(message);
  }
}
