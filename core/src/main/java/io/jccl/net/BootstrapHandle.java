package io.jccl.net;

import java.net.InetSocketAddress;
import java.util.List;

/**
 * Everything that a rank needs to find the other ranks of one communicator and authenticate to
 * them.
 *
 * @param label distinguishes this communicator from those of other jobs and attempts, and is not
 *     secret. A rank with the same label and another secret is told that its secret is wrong.
 * @param addresses the bootstrap server's addresses, to be tried in turn. Names may be unresolved,
 *     and are looked up again until they exist.
 */
public record BootstrapHandle(
    Secret secret, String label, List<InetSocketAddress> addresses, ServerHost serverHost) {
  /** The process that runs the bootstrap server. */
  public enum ServerHost {
    /** The process that created the unique id. */
    CREATOR,

    /** Rank 0, from its init on, at the first free port. */
    RANK_ZERO,

    /** No process: the secret is guessable, so only this user's ranks on this machine may join. */
    NONE_NO_SECRET,
    /** No process: all ranks are known to be local peers. */
    NONE_ALL_LOCAL
  }

  public static final int MAX_RANKS = 1 << 16;

  /** The value that stands for the {@code BootstrapServer} where a rank is expected. */
  public static final int SERVER_RANK = -1;

  /** Creates the handle for a random secret, whose hash can safely serve as the label. */
  public static BootstrapHandle ofCreator(Secret secret, List<InetSocketAddress> addresses) {
    return new BootstrapHandle(secret, secret.name("label"), addresses, ServerHost.CREATOR);
  }

  public boolean hasServer() {
    return serverHost == ServerHost.CREATOR || serverHost == ServerHost.RANK_ZERO;
  }

  /** Returns whether all ranks are known to be on this machine. */
  public boolean isLocal() {
    return serverHost != ServerHost.CREATOR
        && addresses.stream().allMatch(AuthenticatingListener::isLoopback);
  }

  /** Returns the name by which a connecting rank asks for the listener of {@code rank}. */
  public String listenerName(int rank) {
    return Secret.of(label).name("door " + rank);
  }
}
