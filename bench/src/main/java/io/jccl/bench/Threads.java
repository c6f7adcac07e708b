package io.jccl.bench;

import static java.util.concurrent.CompletableFuture.supplyAsync;

import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.function.Consumer;
import java.util.function.Function;

/** Runs the ranks of one process. */
final class Threads {
  private Threads() {}

  /** Gives each rank a thread. A failure ends the JVM, since the others might wait for ever. */
  static <R, T> List<T> runAll(List<R> ranks, Function<R, T> task) {
    Executor threads = Thread.ofPlatform()::start;
    List<CompletableFuture<T>> results =
        ranks.stream()
            .map(
                rank ->
                    supplyAsync(() -> task.apply(rank), threads)
                        .whenComplete((_, failure) -> exitOn(failure)))
            .toList();
    return results.stream().map(CompletableFuture::join).toList();
  }

  static <R> void runEach(List<R> ranks, Consumer<R> task) {
    runAll(
        ranks,
        rank -> {
          task.accept(rank);
          return rank;
        });
  }

  private static void exitOn(Throwable failure) {
    if (failure != null) {
      failure.printStackTrace();
      System.exit(1);
    }
  }
}
