package io.jccl.testing;

import static java.nio.charset.StandardCharsets.US_ASCII;

import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.UniqueId;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.stream.IntStream;

/** Runs ranks as threads of the test's own process. */
public final class ThreadRanks {
  /** Sets a time-out that is long enough for a busy machine, but ends a test that hangs. */
  public static final Config CONFIG = Config.builder().timeout(Duration.ofSeconds(60)).build();

  /** The code that one rank or thread runs. */
  public interface Body<T> {
    void run(T argument) throws Exception;
  }

  private ThreadRanks() {}

  /** Runs {@code body} on one thread for each rank of a new communicator, then closes the rank. */
  public static void run(int size, Body<Communicator> body) {
    run(size, CONFIG, body);
  }

  public static void run(int size, Config config, Body<Communicator> body) {
    runConcurrently(Thread.ofPlatform(), Communicator.initAll(size, config), thenClose(body));
  }

  public static Body<Communicator> thenClose(Body<Communicator> body) {
    return comm -> {
      try (comm) {
        body.run(comm);
      }
    };
  }

  /** Runs {@code body} on {@code count} threads, and passes each thread its index. */
  public static void runThreads(int count, Body<Integer> body) {
    runConcurrently(Thread.ofPlatform(), IntStream.range(0, count).boxed().toList(), body);
  }

  /**
   * Runs {@code body} on one thread for each argument, waits for all, and reports every failure.
   */
  public static <T> void runConcurrently(Thread.Builder builder, List<T> arguments, Body<T> body) {
    List<FutureTask<Void>> tasks = new ArrayList<>();
    for (T argument : arguments) {
      tasks.add(
          new FutureTask<>(
              () -> {
                body.run(argument);
                return null;
              }));
      builder.start(tasks.getLast());
    }
    List<Throwable> failures = new ArrayList<>();
    for (FutureTask<Void> task : tasks) {
      try {
        task.get();
      } catch (ExecutionException e) {
        failures.add(e.getCause());
      } catch (InterruptedException e) {
        throw new AssertionError("interrupted", e);
      }
    }
    if (!failures.isEmpty()) {
      AssertionError combined = new AssertionError(failures.toString());
      failures.forEach(combined::addSuppressed);
      throw combined;
    }
  }

  /** Returns a new id, which the rank {@code creator} creates and broadcasts to all ranks. */
  public static UniqueId sharedId(Communicator comm, int creator) {
    byte[] idBytes =
        comm.rank() == creator ? UniqueId.create().toString().getBytes(US_ASCII) : null;
    return UniqueId.parse(new String(comm.broadcastBytes(idBytes, creator), US_ASCII));
  }
}
