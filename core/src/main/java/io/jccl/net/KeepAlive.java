package io.jccl.net;

import java.io.IOException;
import java.net.SocketOption;
import java.net.StandardSocketOptions;
import java.nio.channels.NetworkChannel;
import java.time.Duration;
import java.util.Map;

/**
 * Configures TCP keep-alive, which ends an idle connection whose other end has stopped answering.
 * The kernel answers the probes, so a process that is stopped or collecting garbage is not
 * affected.
 *
 * <p>Every TCP socket of the library has these values. {@code fork.c} in {@code libnccl.so.2}
 * recognizes the library's sockets by them, and must be changed with them.
 */
public final class KeepAlive {
  private static final int IDLE_SECONDS = 11;
  private static final int INTERVAL_SECONDS = 2;
  private static final int PROBES = 11;

  /** How long the other end must be silent before keep-alive ends the connection. */
  public static final Duration LIMIT = Duration.ofSeconds(IDLE_SECONDS + INTERVAL_SECONDS * PROBES);

  /** The socket options, given by name since not every system has them. */
  private static final Map<String, Integer> OPTIONS =
      Map.of(
          "TCP_KEEPIDLE", IDLE_SECONDS,
          "TCP_KEEPINTERVAL", INTERVAL_SECONDS,
          "TCP_KEEPCOUNT", PROBES);

  private KeepAlive() {}

  /** Sets a socket's timers. The connections that a listener accepts inherit its timers. */
  @SuppressWarnings("unchecked") // all three options have integer values
  static void configure(NetworkChannel socket) throws IOException {
    for (SocketOption<?> option : socket.supportedOptions()) {
      Integer value = OPTIONS.get(option.name());
      if (value != null) {
        socket.setOption((SocketOption<Integer>) option, value);
      }
    }
  }

  /** Sets the timers of a connection, and starts them. */
  static void enable(NetworkChannel connection) throws IOException {
    configure(connection);
    connection.setOption(StandardSocketOptions.SO_KEEPALIVE, true);
  }
}
