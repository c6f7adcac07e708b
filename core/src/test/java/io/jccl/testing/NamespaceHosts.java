package io.jccl.testing;

import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/**
 * Starts a cluster whose hosts are network namespaces, using the script {@code bench/hosts}. Skips
 * the test if this machine cannot create them, for example without root.
 */
public final class NamespaceHosts implements AutoCloseable {
  /** The number that stands for the switch in place of a host. */
  public static final int SWITCH = -1;

  private static final String SCRIPT = System.getProperty("jccl.root") + "/bench/hosts";
  private static final int EXIT_UNAVAILABLE = 77;

  private final Process cluster;
  private final String id;

  /** Starts the cluster. {@code arguments} holds the script's options, then the number of hosts. */
  public NamespaceHosts(String arguments) throws Exception {
    cluster =
        new ProcessBuilder("sh", "-c", "exec \"$0\" up " + arguments, SCRIPT)
            .redirectErrorStream(true)
            .start();
    id = cluster.inputReader().readLine();
    if (id.startsWith("hosts:")) {
      assumeTrue(cluster.waitFor() != EXIT_UNAVAILABLE, id);
      throw new AssertionError(id);
    }
  }

  /** Returns the prefix that makes a command run on the given host. */
  public List<String> commandPrefix(int host) {
    return List.of(
        "env", "HOSTS_ID=" + id, SCRIPT, "on", host == SWITCH ? "switch" : "host" + host);
  }

  /** Runs a shell command on a host, and returns what it printed. */
  public String run(int host, String command) throws Exception {
    List<String> commandLine = new ArrayList<>(commandPrefix(host));
    commandLine.addAll(List.of("sh", "-ec", command));
    return Commands.run(commandLine);
  }

  @Override
  public void close() throws IOException {
    cluster.getOutputStream().close();
  }
}
