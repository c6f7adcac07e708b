package io.jccl.baseline;

import static io.jccl.packaging.Shell.ROOT;
import static java.util.stream.Collectors.toSet;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.io.UncheckedIOException;
import java.lang.module.ModuleDescriptor;
import java.lang.module.ModuleFinder;
import java.lang.module.ModuleReader;
import java.lang.module.ModuleReference;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;
import java.util.spi.ToolProvider;
import java.util.stream.Stream;

/**
 * Lists a jar's module, and each public type and member of its exported packages, as javap prints
 * them.
 */
final class JavaApi {
  private JavaApi() {}

  static Stream<String> of(String name) {
    Path jar = ROOT.resolve("packaging/target/jars").resolve(name);
    ModuleReference module = ModuleFinder.of(jar).findAll().iterator().next();
    Set<String> packages = exported(module.descriptor());
    try (ModuleReader reader = module.open()) {
      List<String> types =
          reader
              .list()
              .filter(file -> file.endsWith(".class"))
              .map(file -> file.replace(".class", "").replace('/', '.'))
              .filter(type -> packages.contains(type.replaceAll("\\.[^.]*$", "")))
              .toList();
      return Stream.concat(
          Stream.of("module " + module.descriptor().name()),
          types.stream().flatMap(type -> declarations(jar, type)));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static Set<String> exported(ModuleDescriptor module) {
    return module.isAutomatic()
        ? module.packages()
        : module.exports().stream().map(ModuleDescriptor.Exports::source).collect(toSet());
  }

  private static Stream<String> declarations(Path jar, String type) {
    StringWriter text = new StringWriter();
    PrintWriter out = new PrintWriter(text);
    String[] arguments = {"-protected", "-constants", "-cp", jar.toString(), type};
    int status = ToolProvider.findFirst("javap").orElseThrow().run(out, out, arguments);
    assertThat(status).as("%s", text).isZero();
    List<String> lines =
        text.toString().lines().filter(line -> !line.matches("Compiled from .*|}")).toList();
    return lines.getFirst().startsWith("public ")
        ? lines.stream()
            .map(line -> type + ": " + line.replaceAll("^ +|;$| \\{$|synchronized ", ""))
        : Stream.empty();
  }
}
