package io.jccl.chaos;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;

/**
 * A cluster of network namespaces from {@code bench/hosts}, in which a host can be cut off. It
 * serves one run at a time.
 */
final class NamespaceCluster implements TestEnvironment {
  /** Answers every TCP packet that enters or leaves a host with a reset. */
  private static final String FIREWALL =
      "nft add table inet wall ;"
          + " add chain inet wall in { type filter hook input priority 0 ; } ;"
          + " add chain inet wall out { type filter hook output priority 0 ; } ;"
          + " add rule inet wall in iifname eth0 tcp flags & rst == 0 reject with tcp reset ;"
          + " add rule inet wall out oifname eth0 tcp flags & rst == 0 reject with tcp reset";

  private final Path script;
  private final Process cluster;
  private final String id;
  private final List<WorkerPool> pools;

  /**
   * Throws with the script's error message if the cluster cannot be created, for example without
   * root.
   */
  NamespaceCluster(Path script, Path scratch) throws IOException {
    this.script = script;
    cluster =
        new ProcessBuilder(script.toString(), "up", String.valueOf(RunPlan.MAX_MACHINES))
            .redirectErrorStream(true)
            .start();
    id = String.valueOf(cluster.inputReader().readLine());
    if (!id.matches("\\d+")) {
      cluster.destroyForcibly().onExit().join();
      throw new IOException(id);
    }
    pools =
        IntStream.range(0, RunPlan.MAX_MACHINES)
            .mapToObj(machine -> new WorkerPool(commandPrefix("host" + machine), "eth0", scratch))
            .toList();
  }

  @Override
  public WorkerPool poolOf(int machine) {
    return pools.get(machine);
  }

  @Override
  public void setCutOff(int machine, Fault.Kind kind, boolean cutOff)
      throws IOException, InterruptedException {
    if (kind == Fault.Kind.RESET) {
      run("host" + machine, cutOff ? FIREWALL : "nft delete table inet wall");
      return;
    }
    run("switch", "ip link set port" + machine + (cutOff ? " nomaster" : " master switch"));
    for (int host = 0; !cutOff && host < pools.size(); host++) {
      run("host" + host, "ip neighbour flush all"); // or the next run could not reach the host
    }
  }

  /** Whether {@code nft} is installed, which the RESET fault needs. */
  boolean hasFirewall() throws InterruptedException {
    try {
      run("host0", "nft list tables");
      return true;
    } catch (IOException e) {
      return false;
    }
  }

  private void run(String host, String command) throws IOException, InterruptedException {
    List<String> words = new ArrayList<>(commandPrefix(host));
    words.addAll(List.of(command.split(" ")));
    Process process = new ProcessBuilder(words).redirectErrorStream(true).start();
    String output = process.inputReader().readAllAsString();
    if (process.waitFor() != 0) {
      throw new IOException(command + " failed on " + host + ": " + output);
    }
  }

  private List<String> commandPrefix(String host) {
    return List.of("env", "HOSTS_ID=" + id, script.toString(), "on", host);
  }

  @Override
  public void close() {
    pools.forEach(WorkerPool::close);
    cluster.destroyForcibly().onExit().join();
  }
}
