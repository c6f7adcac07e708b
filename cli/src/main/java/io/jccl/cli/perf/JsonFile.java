package io.jccl.cli.perf;

import io.jccl.os.Errors;
import java.io.IOException;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.Files;
import java.nio.file.Path;

/**
 * Creates and writes the output file of {@code -J}. The file is created before the test, so that a
 * bad name does not waste a run.
 */
final class JsonFile {
  private JsonFile() {}

  /**
   * Creates the file. If it already exists, creates the first unused one of NAME.0, NAME.1 and so
   * on.
   */
  static Path create(Path requested) {
    Path file = requested;
    for (int suffix = 0; ; suffix++) {
      try {
        return Files.createFile(file);
      } catch (FileAlreadyExistsException exists) {
        file = Path.of(requested + "." + suffix);
      } catch (IOException e) {
        throw new IllegalArgumentException(
            "-J (--output_file) is %s, which cannot be created; expected a name in a folder that exists and can be written"
                .formatted(requested),
            e);
      }
    }
  }

  static void write(Path file, String text) {
    try {
      Files.writeString(file, text + "\n");
    } catch (IOException e) {
      throw Errors.withCause(Errors.system("cannot write " + file + ": " + e.getMessage()), e);
    }
  }
}
