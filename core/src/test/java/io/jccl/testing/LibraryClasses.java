package io.jccl.testing;

import io.jccl.Communicator;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.Stream;

/**
 * Loads the library's classes before a test uses up its descriptors. Tests load them from a folder,
 * which takes a descriptor for each class, whereas a jar stays open.
 */
public final class LibraryClasses {
  private LibraryClasses() {}

  public static void load() throws Exception {
    Path folder =
        Path.of(Communicator.class.getProtectionDomain().getCodeSource().getLocation().toURI());
    try (Stream<Path> files = Files.walk(folder.resolve("io"))) {
      for (Path file : files.filter(path -> path.toString().endsWith(".class")).toList()) {
        String name = folder.relativize(file).toString().replace(".class", "").replace('/', '.');
        if (!name.contains(".reduce.")) { // those classes may need the vector module
          Class.forName(name, false, Communicator.class.getClassLoader());
        }
      }
    }
  }
}
