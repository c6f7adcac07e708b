package io.jccl.spark;

import java.io.IOException;
import java.io.Serializable;
import java.nio.file.Files;
import java.nio.file.Path;

/** Passes messages between a test and its tasks, as files in a folder. */
record FileSignals(String folder) implements Serializable {
  void send(String name, Object value) throws IOException {
    Path temporary = Files.writeString(Path.of(folder, name + ".draft"), value.toString());
    Files.move(temporary, Path.of(folder, name));
  }

  /** Waits for a message and ignores interrupts, like a task that computes. */
  String await(String name) throws IOException {
    while (Files.notExists(Path.of(folder, name))) {
      try {
        Thread.sleep(20);
      } catch (InterruptedException _) {
        // Ignored on purpose.
      }
    }
    return Files.readString(Path.of(folder, name));
  }
}
