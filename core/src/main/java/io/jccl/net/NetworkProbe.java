package io.jccl.net;

import io.jccl.JcclException;
import io.jccl.wait.Polling;
import java.io.IOException;
import java.net.ConnectException;
import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Tests whether this machine still hears other machines, by starting a TCP connection to each. A
 * machine's kernel accepts or refuses the connection even if the rank there is stopped or dead.
 */
final class NetworkProbe {
  static final int MAX_OTHER_MACHINES = 16;

  /** Allows for one lost packet, which TCP sends again after a second. */
  private static final long TIMEOUT_NANOS = 2_000_000_000;

  private NetworkProbe() {}

  /**
   * Returns {@code peer}, and one rank from each of some other machines than its own and that of
   * {@code rank}. They are spread over the whole job, since neighbouring machines fail together.
   */
  static List<Integer> targets(List<ListenAddress> listenAddresses, int rank, int peer) {
    Set<Long> machines = new HashSet<>();
    machines.add(listenAddresses.get(rank).networkStack());
    machines.add(listenAddresses.get(peer).networkStack());
    List<Integer> others = new ArrayList<>();
    for (int other = 0; other < listenAddresses.size(); other++) {
      if (machines.add(listenAddresses.get(other).networkStack())) {
        others.add(other);
      }
    }
    int count = Math.min(others.size(), MAX_OTHER_MACHINES);
    IntStream sample = IntStream.range(0, count).map(i -> others.get(i * others.size() / count));
    return IntStream.concat(IntStream.of(peer), sample).boxed().toList();
  }

  /** Returns true if no address answers within two seconds, and false as soon as one does. */
  static boolean areAllSilent(List<InetSocketAddress> addresses) {
    List<ConnectionAttempt> attempts = addresses.stream().map(ConnectionAttempt::new).toList();
    try {
      return !Polling.until(
          () -> attempts.stream().anyMatch(ConnectionAttempt::isAnswered), TIMEOUT_NANOS);
    } catch (JcclException descriptorShortage) {
      return false; // an address that could not be tried may well answer
    } finally {
      attempts.forEach(ConnectionAttempt::close);
    }
  }

  private static final class ConnectionAttempt {
    private final InetSocketAddress address;
    private @Nullable Connection connection;
    private boolean hasNoRoute;

    ConnectionAttempt(InetSocketAddress address) {
      this.address = address;
    }

    boolean isAnswered() {
      if (hasNoRoute) {
        return false;
      }
      try {
        if (connection == null) {
          connection = Connection.to(address);
        }
        return connection.finishConnect();
      } catch (ConnectException refused) {
        return true;
      } catch (IOException e) {
        hasNoRoute = true;
        return false;
      }
    }

    void close() {
      if (connection != null) {
        connection.close();
      }
    }
  }
}
