package io.jccl.rdma;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.function.Consumer;

/** What has been made so far, to be closed in the opposite order, as verbs demand. */
final class Belongings implements AutoCloseable {
  private final Deque<Runnable> closers = new ArrayDeque<>();

  <T> T keep(T made, Consumer<T> close) {
    closers.push(() -> close.accept(made));
    return made;
  }

  @Override
  public void close() {
    while (!closers.isEmpty()) {
      closers.pop().run();
    }
  }
}
