package io.jccl.net;

import io.jccl.JcclException;
import io.jccl.wait.Polling;
import java.io.IOException;
import java.math.BigInteger;
import java.net.ConnectException;
import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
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
   * Returns {@code peer}, and one rank from each of some third machines. They are spread over the
   * whole job, since neighbouring machines fail together. The list is empty if no probe could show
   * that {@code rank} is at fault, because the peer shares its machine or there is no third one.
   */
  static List<Integer> targets(List<ListenAddress> listenAddresses, int rank, int peer) {
    Set<Long> machines = new HashSet<>();
    machines.add(listenAddresses.get(rank).networkStack());
    boolean isPeerRemote = machines.add(listenAddresses.get(peer).networkStack());
    List<Integer> others = new ArrayList<>();
    for (int other = 0; other < listenAddresses.size(); other++) {
      if (machines.add(listenAddresses.get(other).networkStack())) {
        others.add(other);
      }
    }
    if (!isPeerRemote || others.isEmpty()) {
      return List.of();
    }
    int count = Math.min(others.size(), MAX_OTHER_MACHINES);
    IntStream sample = IntStream.range(0, count).map(i -> others.get(i * others.size() / count));
    return IntStream.concat(IntStream.of(peer), sample).boxed().toList();
  }

  /**
   * Returns the route whose address shares the longest prefix with that of the failed route. An
   * answer on another network, such as the management network, would prove nothing.
   */
  static InetSocketAddress closestRoute(List<InetSocketAddress> routes, InetSocketAddress failed) {
    BigInteger failedBits = bitsOf(failed);
    return Collections.min(routes, Comparator.comparing(route -> bitsOf(route).xor(failedBits)));
  }

  private static BigInteger bitsOf(InetSocketAddress route) {
    return new BigInteger(1, route.getAddress().getAddress());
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
