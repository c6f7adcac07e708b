package io.jccl.bench;

import io.jccl.UniqueId;

/** Prints an id, so that the runner can start ranks with JVM flags and pipes of its own. */
final class NewId {
  private NewId() {}

  static void main() {
    IO.println(UniqueId.create());
  }
}
