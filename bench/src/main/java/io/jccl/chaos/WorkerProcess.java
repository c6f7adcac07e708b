package io.jccl.chaos;

import io.jccl.chaos.RankEvent.Kind;
import java.io.IOException;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.function.Consumer;

/** Starts and controls the process of a {@link Worker}. */
final class WorkerProcess implements AutoCloseable {
  private final Process process;
  private final PrintStream input;
  private Consumer<RankEvent> listener;

  /** Starts the process. */
  WorkerProcess(ProcessBuilder processBuilder, Consumer<RankEvent> listener) throws IOException {
    this.listener = listener;
    process = processBuilder.redirectErrorStream(true).start();
    input = new PrintStream(process.getOutputStream(), true, StandardCharsets.UTF_8);
    Thread.ofPlatform().daemon().name("worker " + process.pid()).start(this::readEvents);
  }

  /**
   * Passes a worker that has finished a run to the next run's listener, which gets a READY event.
   */
  synchronized void setListener(Consumer<RankEvent> next) {
    listener = next;
    next.accept(new RankEvent(Kind.READY, ""));
  }

  void send(String line) {
    input.println(line);
  }

  void signal(Signal signal) {
    signal.sendTo(process.toHandle());
  }

  boolean isAlive() {
    return process.isAlive();
  }

  private void readEvents() {
    process.inputReader().lines().map(RankEvent::parse).forEach(this::dispatch);
    dispatch(new RankEvent(Kind.EXITED, String.valueOf(process.onExit().join().exitValue())));
  }

  private synchronized void dispatch(RankEvent event) {
    listener.accept(event);
  }

  @Override
  public void close() {
    signal(Signal.KILL);
    process.onExit().join();
    input.close();
  }
}
