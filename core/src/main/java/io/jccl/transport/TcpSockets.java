package io.jccl.transport;

import io.jccl.memory.Region;
import io.jccl.net.Connection;
import io.jccl.net.ConnectionManager.ConnectionId;
import io.jccl.os.Errors;
import io.jccl.peers.RemotePeers;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.net.InetAddress;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;

/**
 * Holds a set of TCP links and the resources that they share, and sleeps until one of them can
 * progress.
 */
public final class TcpSockets implements AutoCloseable {
  static final int BOUNCE_BYTES = 256 << 10;

  /** With more links than this, one system call that asks about all beats a read of each. */
  private static final int MAX_POLLED_LINKS = 8;

  final Selector selector;

  private final RemotePeers remotePeers;
  private final Arena arena = Arena.ofShared();
  private final Region bounceMemory = Region.local(BOUNCE_BYTES + Link.CACHE_LINE_BYTES);
  private final IoBuffer bounce = new IoBuffer(bounceMemory.memory());
  private final List<TcpLink> links = new ArrayList<>();
  private int sleepCount;
  private boolean selectsReadable;

  TcpSockets(RemotePeers remotePeers) {
    this.remotePeers = remotePeers;
    try {
      selector = Selector.open();
    } catch (IOException e) {
      bounceMemory.close();
      throw Errors.system("open a selector", e);
    }
  }

  /** Opens a link. {@code onConnected} gets the address of this rank's end. */
  Link open(ConnectionId connectionId, ZeroCopyPolicy zeroCopy, Consumer<InetAddress> onConnected) {
    links.add(new TcpLink(this, remotePeers, connectionId, zeroCopy, onConnected));
    return links.getLast();
  }

  IoBuffer newBuffer(int bytes) {
    return new IoBuffer(arena.allocate(bytes, 64));
  }

  /**
   * Returns the bounce buffer, emptied for one system call. Its content starts at the same offset
   * within a cache line as {@code address}.
   */
  IoBuffer bounce(long address) {
    int start = (int) address & (Link.CACHE_LINE_BYTES - 1);
    bounce.bytes().limit(start).position(start);
    return bounce;
  }

  /**
   * If there are many links, finds out which have data, so that the others need not read. An owner
   * that calls this must do so before each poll of its links. It takes the place of a sleep for any
   * earlier {@link #wake}.
   */
  void selectReadable() {
    selectsReadable = links.size() > MAX_POLLED_LINKS;
    if (selectsReadable) {
      try {
        selector.selectNow(TcpSockets::onSelected);
      } catch (IOException e) {
        throw Errors.system("poll sockets", e);
      }
    }
  }

  private static void onSelected(SelectionKey key) {
    ((TcpLink) key.attachment()).onSelected();
  }

  boolean selectsReadable() {
    return selectsReadable;
  }

  /**
   * Must precede the last poll before a sleep, so that the sleep waits only for the operations that
   * blocked that poll.
   */
  public void prepareToSleep() {
    sleepCount++;
    for (int i = 0; i < links.size(); i++) {
      links.get(i).clearBlockedOps();
    }
  }

  /** Returns a counter that {@link #prepareToSleep} increments. */
  int sleepCount() {
    return sleepCount;
  }

  /**
   * Sleeps until a link can progress or {@link #wake} is called, for about {@code nanos} at most.
   */
  public void sleep(long nanos) {
    try {
      for (int i = 0; i < links.size(); i++) {
        links.get(i).registerBlockedOps();
      }
      selector.select(TcpSockets::onSelected, Math.ceilDiv(nanos, 1_000_000));
    } catch (IOException e) {
      throw Errors.system("wait for sockets", e);
    }
  }

  /** Ends the current or the next sleep. Any thread may call this. */
  public void wake() {
    selector.wakeup();
  }

  @Override
  public void close() {
    Connection.closeQuietly(selector);
    links.forEach(TcpLink::close);
    bounceMemory.close();
    arena.close();
  }
}
