package io.jccl.net;

import java.net.InetSocketAddress;
import java.util.List;

/**
 * All that a rank needs to find the other ranks of one communicator, and to be let in.
 *
 * @param label tells this communicator from those of other jobs and attempts, and is no secret. A
 *     caller with the same label and another secret is told that its secret is wrong.
 * @param addresses where the ranks of different machines meet, to be tried in turn. Names may be
 *     unresolved, and are looked up again until they exist.
 */
public record BootstrapHandle(
    Secret secret, String label, List<InetSocketAddress> addresses, Host host) {
  /** Who listens at the addresses. */
  public enum Host {
    /** The process that created the id. */
    CREATOR,

    /** Rank 0, from its init on, at the first of the ports that is free. */
    RANK_ZERO,

    /** Nobody: the secret is not one, so only this user's ranks on this machine may join. */
    NOBODY,
    /** Nobody, as the ranks are known to be neighbours. */
    NEEDLESS
  }

  public static final int MOST_RANKS = 1 << 16;

  /** What stands for the {@code BootstrapServer} where a rank's number is expected. */
  public static final int ROOT = -1;

  /** The invitation of a secret that nobody chose, so that its hash can be the label. */
  public static BootstrapHandle ofCreator(Secret secret, List<InetSocketAddress> addresses) {
    return new BootstrapHandle(secret, secret.name("label"), addresses, Host.CREATOR);
  }

  public boolean hasRoot() {
    return host == Host.CREATOR || host == Host.RANK_ZERO;
  }

  /** Whether all ranks are known to be on this machine. */
  public boolean isLocal() {
    return host != Host.CREATOR && addresses.stream().allMatch(AuthenticatingListener::isLoopback);
  }

  /** The name by which a caller asks for a rank's listener. */
  public String door(int rank) {
    return Secret.of(label).name("door " + rank);
  }
}
