package io.jccl.memory;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.function.Consumer;

/** Undoes the steps of a set-up in reverse order. Any thread may add a step. */
public final class CleanupStack implements AutoCloseable {
  private final Deque<Runnable> steps = new ArrayDeque<>(); // guarded by this

  public synchronized void add(Runnable step) {
    steps.push(step);
  }

  /** Adds the step that closes a resource, and returns the resource. */
  public <T> T own(T resource, Consumer<T> close) {
    add(() -> close.accept(resource));
    return resource;
  }

  @Override
  public synchronized void close() {
    while (!steps.isEmpty()) {
      steps.pop().run();
    }
  }
}
