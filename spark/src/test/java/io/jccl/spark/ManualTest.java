package io.jccl.spark;

import static io.jccl.spark.SharedCluster.SNIPPETS;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Compiles and runs the programs in docs/spark.md. */
@Tag("slow")
class ManualTest {
  @Test
  void javaOnAnRdd() throws Exception {
    String template =
        """
        import io.jccl.*;
        import io.jccl.spark.*;
        import java.util.*;
        import org.apache.spark.api.java.*;
        public class InJava {
          public static Object run(JavaSparkContext spark) { %s return totals; }
        }
        """;
    ExampleTest.runTool("javac", "-proc:none", write("InJava.java", template, "java"));

    assertThat(call("InJava", JavaSparkContext.class, SharedCluster.SPARK))
        .isEqualTo(List.of(10L, 10L));
  }

  @Test
  void scalaOnADataset() throws Exception {
    String template =
        """
        object InScala {
          def run(spark: org.apache.spark.sql.SparkSession): AnyRef = { %s; totals }
        }
        """;
    String source = write("InScala.scala", template, "scala");
    String[] arguments = {"-usejavacp", "-d", SNIPPETS.toString(), source};
    assertThat(scala.tools.nsc.Main.process(arguments)).isTrue();

    SparkSession session =
        SparkSession.builder().sparkContext(SharedCluster.SPARK.sc()).getOrCreate();
    assertThat(call("InScala", SparkSession.class, session)).isEqualTo(List.of(10L, 10L));
  }

  private static String write(String file, String template, String language) throws IOException {
    Matcher snippet =
        Pattern.compile("(?s)```" + language + "\n(.*?)```")
            .matcher(Files.readString(SharedCluster.ROOT.resolve("docs/spark.md")));
    assertThat(snippet.find()).isTrue();
    Path source = Files.writeString(SNIPPETS.resolve(file), template.formatted(snippet.group(1)));
    return source.toString();
  }

  private static <T> Object call(String program, Class<T> type, T spark) throws Exception {
    try (URLClassLoader loader = new URLClassLoader(new URL[] {SNIPPETS.toUri().toURL()})) {
      Thread.currentThread().setContextClassLoader(loader);
      return loader.loadClass(program).getMethod("run", type).invoke(null, spark);
    }
  }
}
