package io.jccl.plugin;

import static java.util.stream.Collectors.joining;

import io.jccl.JcclException;
import io.jccl.os.Errors;
import io.jccl.os.HostInfo;
import io.jccl.os.NetPlugin;
import io.jccl.os.NetPluginLogger;
import io.jccl.peers.PluginOffer;
import io.jccl.settings.LogSubsystem;
import io.jccl.settings.NetType;
import io.jccl.settings.Settings;
import io.jccl.trace.Log;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * Finds a rank's network plug-in as NCCL does: the first of {@code NCCL_NET_PLUGIN} that loads, has
 * the name that {@code NCCL_NET} asks for, and starts.
 *
 * @param plugin null if the rank has none
 * @param problems why a plug-in that is installed or was asked for is not used
 * @param isFatal whether {@code NCCL_NET} names a network, and all plug-ins that were tried failed
 */
public record PluginSearch(@Nullable StartedPlugin plugin, List<String> problems, boolean isFatal) {
  private static final String DEFAULT_FILE = "libnccl-net.so";

  /** Searches. {@code enterGpuContext} makes the rank's GPU, if any, current on a thread. */
  public static PluginSearch run(Settings settings, Log log, Runnable enterGpuContext) {
    Optional<String> wanted = wantedName(settings);
    List<String> problems = new ArrayList<>();
    for (String entry : entries(settings)) {
      NetPlugin library = load(entry, settings, problems);
      if (library != null && wanted.map(library.name()::equalsIgnoreCase).orElse(true)) {
        try {
          NetPluginLogger.writeTo(log::warn, text -> log.initInfo(LogSubsystem.NET, text));
          StartedPlugin plugin = StartedPlugin.of(library, enterGpuContext);
          if (wanted.isEmpty() && !settings.isSet(Settings.NET_PLUGIN)) {
            plugin.testOnce(enterGpuContext); // It may only have come with a container's image.
          }
          return new PluginSearch(plugin, problems, false);
        } catch (JcclException e) {
          problems.add("the network plug-in " + library + " cannot start: " + e.getMessage());
        }
      } else if (library != null) {
        problems.add("the network plug-in " + library + " has another name");
      }
    }
    boolean isFatal = wanted.isPresent() && !problems.isEmpty();
    if (wanted.isPresent() && !isFatal) {
      problems.add("NCCL_NET=" + wanted.get() + " names no network plug-in of this machine");
    }
    return new PluginSearch(null, problems, isFatal);
  }

  /**
   * Searches during init, and reports the outcome. Returns what the rank tells its peers.
   *
   * @throws JcclException if the outcome {@linkplain #isFatal is fatal}
   */
  public static PluginOffer offer(
      Settings settings, Log log, @Nullable String gpuBusId, Runnable enterGpuContext) {
    PluginSearch search = run(settings, log, enterGpuContext);
    String problem = String.join(". Also, ", search.problems);
    if (search.isFatal) {
      throw Errors.usage("NCCL_NET=" + wantedName(settings).orElseThrow() + ", but " + problem);
    }
    search.problems.forEach(each -> log.initInfo(LogSubsystem.NET, "NET/Plugin : " + each));
    StartedPlugin plugin = search.plugin;
    if (plugin == null) {
      if (!problem.isEmpty()) {
        warnOfFallback(problem, settings);
      }
      return PluginOffer.NONE;
    }
    log.initInfo(
        LogSubsystem.NET,
        "NET/Plugin : Loaded %s with %s"
            .formatted(
                plugin.library(),
                plugin.devices().stream().map(String::valueOf).collect(joining(" "))));
    return plugin.offer(settings, gpuBusId);
  }

  static void warnOfFallback(String reason, Settings settings) {
    Log.warnUserOnce(
        "%s. Using RDMA where it works, and otherwise TCP; %s silences this"
            .formatted(
                reason,
                wantedName(settings).isPresent() ? "unsetting NCCL_NET" : "NCCL_NET_PLUGIN=none"));
  }

  /** Returns the value of {@code NCCL_NET}, unless it is unset or names a built-in transport. */
  static Optional<String> wantedName(Settings settings) {
    return settings
        .find(Settings.NET)
        .filter(NetType.PLUGIN::equals)
        .map(_ -> settings.effectiveText(Settings.NET));
  }

  private static List<String> entries(Settings settings) {
    String list = settings.find(Settings.NET_PLUGIN).orElse(DEFAULT_FILE);
    boolean wantsBuiltIn = settings.isSet(Settings.NET) && wantedName(settings).isEmpty();
    return wantsBuiltIn || list.equalsIgnoreCase("none") || !HostInfo.IS_LINUX
        ? List.of()
        : List.of(list.split(",", -1)).stream().filter(entry -> !entry.isEmpty()).toList();
  }

  /** Loads an entry as a library's name or path or, failing that, as the suffix of a name. */
  private static @Nullable NetPlugin load(String entry, Settings settings, List<String> problems) {
    boolean isFile = entry.contains("/") || (entry.startsWith("lib") && entry.endsWith(".so"));
    List<String> files = isFile ? List.of(entry) : List.of(entry, "libnccl-net-" + entry + ".so");
    String problem = null;
    for (String file : files) {
      try {
        Optional<NetPlugin> library = NetPlugin.load(file);
        if (library.isPresent()) {
          return library.get();
        }
      } catch (JcclException e) {
        problem = "the network plug-in " + file + " cannot be loaded: " + e.getMessage();
      }
    }
    if (problem != null) {
      problems.add(problem);
    } else if (settings.isSet(Settings.NET_PLUGIN)) {
      problems.add(
          "NCCL_NET_PLUGIN asks for %s, which %s"
              .formatted(
                  files.getLast(),
                  entry.contains("/") ? "does not exist" : "is not on the library path"));
    }
    return null;
  }
}
