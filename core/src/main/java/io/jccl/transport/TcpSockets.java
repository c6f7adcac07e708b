package io.jccl.transport;

import io.jccl.memory.Region;
import io.jccl.net.Connection;
import io.jccl.net.ConnectionManager.Line;
import io.jccl.os.Errors;
import io.jccl.peers.RemotePeers;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.nio.channels.Selector;
import java.util.ArrayList;
import java.util.List;

/** All of a rank's TCP links: what they share, and sleeping until one of them can move. */
public final class TcpSockets implements AutoCloseable {
  static final int BOUNCE_BYTES = 256 << 10;

  /** As the log names it. */
  static final String WAY = "Socket/0";

  private final RemotePeers remotePeers;
  private final Arena arena = Arena.ofShared();
  private final Region bounceMemory = Region.local(BOUNCE_BYTES + Link.LINE_BYTES);
  private final IoBuffer bounce = new IoBuffer(bounceMemory.memory());
  private final List<TcpLink> links = new ArrayList<>();
  private final Selector selector;
  private int sleeps;

  TcpSockets(RemotePeers remotePeers) {
    this.remotePeers = remotePeers;
    try {
      selector = Selector.open();
    } catch (IOException e) {
      bounceMemory.close();
      throw Errors.system("watch sockets", e);
    }
  }

  Link open(Line line, ZeroCopyPolicy zeroCopy) {
    links.add(new TcpLink(this, remotePeers, line, zeroCopy));
    return links.getLast();
  }

  IoBuffer newPad(int bytes) {
    return new IoBuffer(arena.allocate(bytes, 64));
  }

  /** Emptied for one system call, to start at the same place in a cache line as {@code address}. */
  IoBuffer bounce(long address) {
    int start = (int) address & (Link.LINE_BYTES - 1);
    bounce.bytes().limit(start).position(start);
    return bounce;
  }

  /** Comes before the last poll, so that a sleep waits only for what that poll lacked. */
  public void prepareToSleep() {
    sleeps++;
    for (int i = 0; i < links.size(); i++) {
      links.get(i).forgetLack();
    }
  }

  /** Changes before each last poll. */
  int sleeps() {
    return sleeps;
  }

  /** Sleeps until a link can move or {@link #wake} is called, and about {@code nanos} at most. */
  public void sleep(long nanos) {
    try {
      for (int i = 0; i < links.size(); i++) {
        links.get(i).watchLack(selector);
      }
      selector.select(_ -> {}, Math.ceilDiv(nanos, 1_000_000));
    } catch (IOException e) {
      throw Errors.system("wait for sockets", e);
    }
  }

  /** Ends this sleep or the next. Any thread may. */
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
