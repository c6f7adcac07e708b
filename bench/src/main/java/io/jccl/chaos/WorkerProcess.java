package io.jccl.chaos;

import io.jccl.chaos.RankEvent.Kind;
import java.io.IOException;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.function.Consumer;

/** A {@link Worker}'s process, as its starter sees it. */
final class WorkerProcess implements AutoCloseable {
  private final Process process;
  private final PrintStream input;
  private Consumer<RankEvent> listener;

  /** Starts the process. */
  WorkerProcess(ProcessBuilder worker, Consumer<RankEvent> listener) throws IOException {
    this.listener = listener;
    process = worker.redirectErrorStream(true).start();
    input = new PrintStream(process.getOutputStream(), true, StandardCharsets.UTF_8);
    Thread.ofPlatform().daemon().name("worker " + process.pid()).start(this::listen);
  }

  /** Gives a worker that has finished one run to the next, which hears that it is ready. */
  synchronized void reportTo(Consumer<RankEvent> next) {
    listener = next;
    next.accept(new RankEvent(Kind.READY, ""));
  }

  void tell(String line) {
    input.println(line);
  }

  void signal(Signal signal) {
    signal.sendTo(process.toHandle());
  }

  boolean isAlive() {
    return process.isAlive();
  }

  private void listen() {
    process.inputReader().lines().map(RankEvent::parse).forEach(this::pass);
    pass(new RankEvent(Kind.EXITED, String.valueOf(process.onExit().join().exitValue())));
  }

  private synchronized void pass(RankEvent event) {
    listener.accept(event);
  }

  @Override
  public void close() {
    signal(Signal.KILL);
    process.onExit().join();
    input.close();
  }
}
