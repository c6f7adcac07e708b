package io.jccl.plugin;

import io.jccl.JcclException;
import io.jccl.net.NearestAdapters;
import io.jccl.net.NearestAdapters.AdapterCandidate;
import io.jccl.os.Errors;
import io.jccl.os.NetDevice;
import io.jccl.os.NetPlugin;
import io.jccl.os.NetPluginContext;
import io.jccl.peers.PluginOffer;
import io.jccl.settings.Settings;
import io.jccl.topology.Nic;
import io.jccl.topology.Topology;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/**
 * A plug-in that runs in this process. Starting one can take seconds, so it runs until the process
 * ends, and one that has failed to start is not tried again.
 *
 * @param context the context that keeps it running
 */
public record StartedPlugin(NetPlugin library, NetPluginContext context, List<NetDevice> devices) {
  /** The outcome of starting each plug-in, by the address of its table. */
  private static final Map<Long, TimeLimitedCall<StartedPlugin>> STARTS = new ConcurrentHashMap<>();

  private static final Map<Long, TimeLimitedCall<Boolean>> SELF_TESTS = new ConcurrentHashMap<>();

  /**
   * Starts a plug-in, unless that has been done.
   *
   * @param enterGpuContext makes the context of the rank's GPU, if any, current on a thread
   * @throws JcclException if it does not start
   */
  static StartedPlugin of(NetPlugin library, Runnable enterGpuContext) {
    return STARTS
        .computeIfAbsent(
            library.table(), _ -> TimeLimitedCall.run(enterGpuContext, () -> start(library)))
        .result();
  }

  private static StartedPlugin start(NetPlugin library) {
    NetPluginContext context = NetPluginContext.start(library);
    try {
      List<NetDevice> devices = context.devices();
      if (devices.isEmpty()) {
        throw Errors.system("it has no device");
      }
      devices.forEach(StartedPlugin::checkUsable);
      return new StartedPlugin(library, context, devices);
    } catch (JcclException e) {
      try (context) {
        throw e;
      }
    }
  }

  private static void checkUsable(NetDevice device) {
    if (device.needsKernelCode()) {
      throw Errors.system(device.name() + " needs NCCL's kernels to unpack what it receives");
    }
    if (!device.supports(NetDevice.HOST_MEMORY)) {
      throw Errors.system(device.name() + " cannot send host memory");
    }
  }

  /**
   * Has the first device send itself a message, unless that has been tried.
   *
   * @throws JcclException if the message does not arrive
   */
  void testOnce(Runnable enterGpuContext) {
    Runnable test = () -> PluginLoopback.testHost(context, devices.getFirst());
    SELF_TESTS
        .computeIfAbsent(library.table(), _ -> TimeLimitedCall.run(enterGpuContext, test))
        .result();
  }

  public String name() {
    return library.name();
  }

  /** Returns what a rank tells its peers: the devices nearest to its GPU, or else to its cores. */
  PluginOffer offer(Settings settings, @Nullable String gpuBusId) {
    List<AdapterCandidate> candidates =
        devices.stream()
            .map(
                device ->
                    new AdapterCandidate(
                        railOf(device), device.megabits(), topology -> locate(device, topology)))
            .toList();
    return new PluginOffer(name(), NearestAdapters.among(candidates, settings, gpuBusId));
  }

  /** Returns the device that a rail names, if there is such a rail and this machine has it. */
  public Optional<NetDevice> device(Optional<String> rail) {
    return rail.flatMap(
        name -> devices.stream().filter(device -> railOf(device).equals(name)).findFirst());
  }

  private static String railOf(NetDevice device) {
    return String.valueOf(device.index());
  }

  private static Optional<Nic> locate(NetDevice device, Topology topology) {
    String busId = device.busId();
    return topology.nics().stream()
        .filter(nic -> !busId.isEmpty() && nic.busId().equalsIgnoreCase(busId))
        .findFirst();
  }
}
