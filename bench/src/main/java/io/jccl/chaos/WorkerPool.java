package io.jccl.chaos;

import static java.util.concurrent.TimeUnit.MINUTES;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;

/**
 * The worker processes of one machine. They are reused, since starting one takes longer than a run.
 */
final class WorkerPool implements AutoCloseable {
  private static final List<String> JVM_OPTIONS =
      List.of("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xms32m");

  private static final int COMPILE_MINUTES = 5;

  private final ProcessBuilder processBuilder;
  private final Set<WorkerProcess> all = new HashSet<>();
  private final Deque<WorkerProcess> idle = new ArrayDeque<>();

  /**
   * @param commandPrefix the words that make a command run on the machine
   * @param scratch the folder for the files that workers write
   */
  WorkerPool(List<String> commandPrefix, String networkInterface, Path scratch) {
    List<String> command = new ArrayList<>(commandPrefix);
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(JVM_OPTIONS);
    command.add("-XX:ErrorFile=" + scratch.resolve("crash-%p.log"));
    command.add("--enable-native-access=ALL-UNNAMED");
    command.addAll(List.of("-cp", System.getProperty("java.class.path"), Worker.class.getName()));
    processBuilder = new ProcessBuilder(command);
    processBuilder.environment().put("NCCL_SOCKET_IFNAME", networkInterface);
    processBuilder.environment().put("JCCL_FLIGHT_DIR", scratch.toString());
  }

  /**
   * Returns a pool on this machine whose workers use the GPU emulator that was built in a folder.
   */
  static WorkerPool withGpu(Path emulator, Path scratch) throws IOException {
    WorkerPool pool = new WorkerPool(List.of(), "lo", scratch);
    pool.processBuilder.command().add("gpu");
    pool.processBuilder.environment().put("LD_LIBRARY_PATH", emulator.toString());
    pool.processBuilder
        .environment()
        .put("JCCL_CACHE_DIR", emulator.resolve("cache/jccl").toString());
    pool.processBuilder.environment().remove("CUDA_VISIBLE_DEVICES");
    pool.startFirstWorker();
    return pool;
  }

  /** The first worker may have to compile the kernels, which takes longer than a run allows. */
  private void startFirstWorker() throws IOException {
    CompletableFuture<Boolean> ready = new CompletableFuture<>();
    WorkerProcess first =
        acquire(
            event -> {
              if (event.kind() == RankEvent.Kind.READY || event.kind() == RankEvent.Kind.EXITED) {
                ready.complete(event.kind() == RankEvent.Kind.READY);
              }
            });
    release(first, ready.completeOnTimeout(false, COMPILE_MINUTES, MINUTES).join());
  }

  /** Returns an idle or new worker, which tells the listener when it is ready. */
  synchronized WorkerProcess acquire(Consumer<RankEvent> listener) throws IOException {
    WorkerProcess worker = idle.poll();
    if (worker == null) {
      worker = new WorkerProcess(processBuilder, listener);
      all.add(worker);
    } else {
      worker.setListener(listener);
    }
    return worker;
  }

  /**
   * Takes a worker back. One that is not {@code reusable} is killed, so that it cannot affect
   * another run.
   */
  synchronized void release(WorkerProcess worker, boolean reusable) {
    if (reusable && worker.isAlive()) {
      idle.push(worker);
    } else {
      worker.close();
      all.remove(worker);
    }
  }

  @Override
  public synchronized void close() {
    all.forEach(WorkerProcess::close);
  }
}
