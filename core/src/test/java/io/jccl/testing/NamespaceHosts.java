package io.jccl.testing;

import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/** A cluster of network namespaces, from {@code bench/hosts}. Skips the test without root. */
public final class NamespaceHosts implements AutoCloseable {
  private static final String SCRIPT = System.getProperty("jccl.root") + "/bench/hosts";
  private static final int UNAVAILABLE = 77;

  private final Process cluster;
  private final String id;

  /** Takes the script's options, and the number of hosts. */
  public NamespaceHosts(String arguments) throws Exception {
    cluster =
        new ProcessBuilder("sh", "-c", "exec \"$0\" up " + arguments, SCRIPT)
            .redirectErrorStream(true)
            .start();
    id = cluster.inputReader().readLine();
    if (id.startsWith("hosts:")) {
      assumeTrue(cluster.waitFor() != UNAVAILABLE, id);
      throw new AssertionError(id);
    }
  }

  /** What to put before a command for it to run on a host. */
  public List<String> on(int host) {
    return List.of("env", "HOSTS_ID=" + id, SCRIPT, "on", "host" + host);
  }

  /** Runs a shell command on a host, and returns what it printed. */
  public String run(int host, String command) throws Exception {
    List<String> words = new ArrayList<>(on(host));
    words.addAll(List.of("sh", "-ec", command));
    return Commands.run(words);
  }

  @Override
  public void close() throws IOException {
    cluster.getOutputStream().close();
  }
}
