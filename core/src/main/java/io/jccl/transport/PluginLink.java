package io.jccl.transport;

import static java.util.Objects.requireNonNull;

import io.jccl.memory.HostBuffer;
import io.jccl.net.ConnectionManager.ConnectionId;
import io.jccl.plugin.PluginReceiver;
import io.jccl.plugin.PluginSender;
import io.jccl.plugin.PluginTransport;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * A host link through a network plug-in. A plug-in's connections go one way, so each direction is a
 * stream of its own, which its sender opens on first use.
 */
final class PluginLink extends Link {
  private final PluginTransport transport;
  private final TcpSockets sockets;
  private final ConnectionId outgoing;
  private final ConnectionId incoming;
  private final Consumer<String> logTransport;
  private boolean isConnecting;
  private @Nullable PluginSender sender;
  private @Nullable PluginReceiver receiver;
  private int sleepCount;
  private boolean hasMovedSinceSleep = true;

  PluginLink(
      PluginTransport transport,
      TcpSockets sockets,
      ConnectionId connectionId,
      Consumer<String> logTransport) {
    this.transport = transport;
    this.sockets = sockets;
    outgoing = new ConnectionId(connectionId.peer(), connectionId.tag(), true);
    incoming = new ConnectionId(connectionId.peer(), connectionId.tag(), false);
    this.logTransport = logTransport;
  }

  @Override
  public int write(HostBuffer from, long offset, int bytes) {
    PluginSender open = sender();
    return open == null ? 0 : track(open.write(from.memory(), offset, bytes));
  }

  @Override
  public boolean flush() {
    boolean isFlushed = sender == null || sender.flush();
    if (!isFlushed) {
      track(0);
    }
    return isFlushed;
  }

  @Override
  public int read(HostBuffer into, long offset, int bytes) {
    PluginReceiver open = receiver();
    return open == null ? 0 : track(open.read(into.memory(), offset, bytes));
  }

  @Override
  public int peek() {
    PluginReceiver open = receiver();
    return open == null ? 0 : track(open.peek());
  }

  @Override
  public long peekAddress() {
    return requireNonNull(receiver).peekAddress();
  }

  @Override
  public void skip(int bytes) {
    requireNonNull(receiver).skip(bytes);
  }

  /** Each flush starts a new slot, so trailers would align nothing. */
  @Override
  boolean hasTrailers() {
    return false;
  }

  private @Nullable PluginSender sender() {
    if (!isConnecting) {
      isConnecting = true;
      transport.connect(outgoing);
    }
    if (sender == null) {
      sender = transport.sender(outgoing);
      if (sender != null && receiver == null) {
        logTransport.accept(sender.transportName(false));
      }
    }
    return sender;
  }

  private @Nullable PluginReceiver receiver() {
    if (receiver == null) {
      receiver = transport.receiver(incoming);
      if (receiver != null && sender == null) {
        logTransport.accept(receiver.transportName(false));
      }
    }
    return receiver;
  }

  /**
   * Returns the number of bytes that a poll has moved. If it is the first that moves none before a
   * sleep, the plug-in's thread takes over the polling, and wakes the rank.
   */
  private int track(int movedBytes) {
    if (movedBytes != 0) {
      hasMovedSinceSleep = true;
    } else if (sleepCount != sockets.sleepCount() && hasMovedSinceSleep) {
      hasMovedSinceSleep = false;
      transport.prepareToSleep();
    }
    sleepCount = sockets.sleepCount();
    return movedBytes;
  }
}
