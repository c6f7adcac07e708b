package io.jccl.communicator;

import io.jccl.Config;
import io.jccl.settings.Setting;
import io.jccl.settings.Settings;
import io.jccl.wait.MonotonicClock;
import io.jccl.wait.WarmUp;
import java.util.List;
import java.util.function.IntConsumer;

/**
 * Makes calls on a private communicator during a process's first init, so that the program's first
 * calls find their code loaded and compiled. An interpreted call takes about 40 times as long.
 */
public abstract class CallWarmUp extends WarmUp {
  private static final List<Setting<?>> OUTPUT_SETTINGS =
      List.of(
          Settings.DEBUG,
          Settings.TRACE_DIR,
          Settings.NVTX,
          Settings.TOPO_DUMP_FILE,
          Settings.GRAPH_DUMP_FILE);

  private final int minRounds;
  private final long minNanos;
  private final int maxRounds;

  /**
   * Sets the length of the warm-up. Even if the init ends sooner, it makes {@code minRounds} and
   * lasts {@code minNanos}, so that the JIT's first tier gets its calls and has time to compile.
   */
  protected CallWarmUp(int minRounds, long minNanos, int maxRounds) {
    this.minRounds = minRounds;
    this.minNanos = minNanos;
    this.maxRounds = maxRounds;
  }

  /** Returns a configuration without the settings whose output would show the user the warm-up. */
  protected static Config.Builder quietConfig() {
    Config.Builder config = Config.builder();
    OUTPUT_SETTINGS.forEach(setting -> config.set(setting.name(), ""));
    return config;
  }

  /** Runs rounds of calls until the init has ended. Each is given its number. */
  protected final void repeat(IntConsumer round) {
    long start = MonotonicClock.nanoTime();
    for (int number = 0; number < maxRounds; number++) {
      if (isStopRequested()
          && number >= minRounds
          && MonotonicClock.nanoTime() - start > minNanos) {
        return;
      }
      round.accept(number);
    }
  }
}
