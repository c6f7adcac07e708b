package io.jccl.cli.tune;

import io.jccl.os.Errors;
import io.jccl.plan.Tuning;
import io.jccl.plan.TuningFile;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;

/** The file of {@code -o}. */
record OutputFile(Path file) {
  /** Throws now what would otherwise spoil the measurements later, or lose a user's file. */
  void check() {
    if (Files.exists(file) && !TuningFile.mayReplace(file)) {
      throw new IllegalArgumentException(
          "-o (--output) is " + file + ", which exists and is no tuning file; it is left alone");
    }
    try {
      Files.delete(Files.createFile(draft()));
    } catch (IOException e) {
      throw new IllegalArgumentException(
          "-o (--output) is " + file + "; expected a name in a folder that can be written", e);
    }
  }

  /** A job that starts meanwhile reads the old file or the new one, never a part. */
  void write(Tuning tuning) {
    try {
      Files.writeString(draft(), TuningFile.text(tuning));
      Files.move(draft(), file, StandardCopyOption.ATOMIC_MOVE);
    } catch (IOException e) {
      throw Errors.withCause(Errors.system("cannot write " + file + ": " + e.getMessage()), e);
    }
  }

  private Path draft() {
    return Path.of(file + "." + ProcessHandle.current().pid() + ".part");
  }
}
