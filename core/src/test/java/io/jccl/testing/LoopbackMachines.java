package io.jccl.testing;

import io.jccl.Communicator;
import io.jccl.Config;
import java.util.List;

/**
 * Runs ranks as threads that act as several machines, connected by TCP on loopback. A layout has
 * one letter for each rank, which names the rank's machine: {@code "abab"} puts ranks 0 and 2 on
 * one machine, and ranks 1 and 3 on another.
 */
public final class LoopbackMachines {
  private LoopbackMachines() {}

  public static void run(String layout, ThreadRanks.Body<Communicator> body) {
    run(layout, "", body);
  }

  public static void run(String layout, String settings, ThreadRanks.Body<Communicator> body) {
    ThreadRanks.runConcurrently(
        Thread.ofPlatform(), open(layout, settings), ThreadRanks.thenClose(body));
  }

  public static List<Communicator> open(String layout, String settings) {
    return Communicator.initAll(
        layout
            .chars()
            .mapToObj(host -> config("NCCL_HOSTID=" + (char) host + " " + settings))
            .toList());
  }

  /** Builds a configuration from settings in shell syntax, such as {@code "A=1 B=2"}. */
  public static Config config(String settings) {
    Config.Builder config = Config.builder().set("JCCL_TIMEOUT", "60");
    for (String setting : settings.strip().split(" +", -1)) {
      if (!setting.isEmpty()) {
        config.set(setting.split("=", 2)[0], setting.split("=", 2)[1]);
      }
    }
    return config.build();
  }
}
