package io.jccl.cli.perf;

import io.jccl.Collectives;
import io.jccl.cuda.GraphExec;
import java.util.function.Consumer;
import java.util.stream.IntStream;

/** Runs the timed loop for one size, either in place or out of place. */
final class TimedLoop {
  /** Limits the number of prepared calls when very many windows would fit in the buffers. */
  private static final int MAX_WINDOWS = 1024;

  /**
   * Times in seconds per call.
   *
   * @param issueSeconds the mean time until the calls were issued
   * @param completionSeconds the mean time until the calls were complete
   * @param iterations the time in each iteration, with {@code -I} only
   */
  @SuppressWarnings("ArrayRecordComponent") // Instances are never compared.
  record Times(double issueSeconds, double completionSeconds, double[] iterations) {}

  private final PerfOptions options;
  private final CallLauncher launcher;

  /**
   * A prepared call for each window, that is, each consecutive range of the buffers. As in
   * nccl-tests, each call uses the next window, so that the data is not always in the cache.
   */
  private final PreparedCall[] windows;

  private final Consumer<Collectives> group = this::addCalls;
  private int next;

  TimedLoop(
      PerfOptions options,
      CallLauncher launcher,
      TestBuffers buffers,
      CallCounts counts,
      boolean inPlace) {
    this.options = options;
    this.launcher = launcher;
    long usableCount = buffers.recv().count() - options.unalign;
    long windowsThatFit = counts.span() == 0 ? 1 : usableCount / counts.span();
    long calls = (long) options.iterations * options.callsPerIteration;
    windows = new PreparedCall[Math.clamp(Math.min(windowsThatFit, calls), 1, MAX_WINDOWS)];
    for (int i = 0; i < windows.length; i++) {
      long start = options.unalign + i * counts.span();
      windows[i] = new PreparedCall(counts, launcher.rank(), buffers, start, inPlace);
    }
  }

  PreparedCall first() {
    return windows[0];
  }

  /** Makes untimed calls on successive windows, and waits for them. */
  void warmUp(int calls) {
    next = 0;
    for (int i = 0; i < calls; i++) {
      nextWindow().run(launcher.calls());
    }
    launcher.synchronize();
  }

  /**
   * Makes untimed calls on the first window only, and waits for them. The other windows are not
   * brought into the cache.
   */
  void repeatFirst(int calls) {
    for (int i = 0; i < calls; i++) {
      first().run(launcher.calls());
    }
    launcher.synchronize();
  }

  /**
   * Makes one call on the first window and waits for it. Like the timed calls, it goes through a
   * graph with {@code -G}.
   */
  void runFirst() {
    if (options.graphLaunches > 0) {
      launchGraph(() -> first().run(launcher.calls()), 1, 1);
    } else {
      repeatFirst(1);
    }
  }

  Times time(int iterations) {
    warmUp(1);
    next = 0;
    return options.graphLaunches > 0 ? timeGraph(iterations) : timeCalls(iterations);
  }

  private Times timeGraph(int iterations) {
    Runnable all = () -> IntStream.range(0, iterations).forEach(_ -> iterate());
    return launchGraph(all, (long) iterations * options.callsPerIteration, options.graphLaunches);
  }

  /**
   * Captures calls in a graph and times its launches. The barriers ensure that no peer's kernel is
   * waiting while this rank creates or destroys the graph.
   */
  private Times launchGraph(Runnable calls, long callsInGraph, int launches) {
    launcher.barrier();
    try (GraphExec graph = launcher.capture(calls)) {
      launcher.barrier();
      long start = System.nanoTime();
      for (int i = 0; i < launches; i++) {
        graph.launch();
      }
      long issued = System.nanoTime();
      launcher.synchronize();
      long finished = System.nanoTime();
      launcher.check();
      launcher.barrier();
      double secondsPerCall = 1e-9 / callsInGraph / launches;
      return new Times(
          (issued - start) * secondsPerCall, (finished - start) * secondsPerCall, new double[0]);
    }
  }

  private Times timeCalls(int iterations) {
    double[] iterationSeconds = new double[options.perIteration == 1 ? iterations : 0];
    double secondsPerCall = 1e-9 / options.callsPerIteration;
    launcher.barrier();
    long untimed = 0;
    long start = System.nanoTime();
    long iterationStart = start;
    for (int i = 0; i < iterations; i++) {
      iterate();
      // Reading the clock costs a tenth of a small call, so it is read only when needed.
      if (iterationSeconds.length > 0 || options.blocking == 3) {
        long end = System.nanoTime();
        if (iterationSeconds.length > 0) {
          iterationSeconds[i] = (end - iterationStart) * secondsPerCall;
        }
        iterationStart = options.blocking == 3 ? afterBarrier() : end;
        untimed += iterationStart - end;
      }
    }
    long issued = System.nanoTime();
    launcher.synchronize();
    long finished = System.nanoTime();
    return new Times(
        (issued - start - untimed) * secondsPerCall / iterations,
        (finished - start - untimed) * secondsPerCall / iterations,
        iterationSeconds);
  }

  private void iterate() {
    if (options.callsPerIteration == 1) {
      nextWindow().run(launcher.calls());
    } else {
      launcher.calls().group(group);
    }
    if (options.blocking != 0) {
      launcher.synchronize();
    }
    if (options.blocking == 1) {
      launcher.barrier();
    }
  }

  private long afterBarrier() {
    launcher.barrier();
    return System.nanoTime();
  }

  private void addCalls(Collectives calls) {
    for (int i = 0; i < options.callsPerIteration; i++) {
      nextWindow().addTo(calls);
    }
  }

  private PreparedCall nextWindow() {
    PreparedCall window = windows[next];
    next = next + 1 == windows.length ? 0 : next + 1;
    return window;
  }
}
