package io.jccl.cuda;

import java.util.ArrayDeque;
import java.util.Deque;

/** How to undo what has been set up so far, last thing first. Any thread may add to it. */
final class Teardown {
  private final Deque<Runnable> steps = new ArrayDeque<>(); // guarded by this

  synchronized void add(Runnable step) {
    steps.push(step);
  }

  Window own(Window window) {
    add(window::close);
    return window;
  }

  synchronized void run() {
    while (!steps.isEmpty()) {
      steps.pop().run();
    }
  }
}
