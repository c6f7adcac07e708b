package io.jccl.cli.tune;

import io.jccl.os.Errors;
import io.jccl.plan.Tuning;
import io.jccl.plan.TuningFile;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;

/** Checks and writes the tuning file that {@code -o} names. */
record OutputFile(Path file) {
  /**
   * Throws if the file cannot be written, or if it exists and is not a tuning file. Checking before
   * the measurements avoids losing them, or a user's file.
   */
  void check() {
    if (Files.exists(file) && !TuningFile.mayReplace(file)) {
      throw new IllegalArgumentException(
          "-o (--output) is "
              + file
              + ", which exists and is not a tuning file; it was not overwritten");
    }
    try {
      Files.delete(Files.createFile(tempFile()));
    } catch (IOException e) {
      throw new IllegalArgumentException(
          "-o (--output) is " + file + "; expected a name in a folder that can be written", e);
    }
  }

  /**
   * Replaces the file atomically, so that a job that starts meanwhile never reads a partial file.
   */
  void write(Tuning tuning) {
    try {
      Files.writeString(tempFile(), TuningFile.text(tuning));
      Files.move(tempFile(), file, StandardCopyOption.ATOMIC_MOVE);
    } catch (IOException e) {
      throw Errors.withCause(Errors.system("cannot write " + file + ": " + e.getMessage()), e);
    }
  }

  private Path tempFile() {
    return Path.of(file + "." + ProcessHandle.current().pid() + ".part");
  }
}
