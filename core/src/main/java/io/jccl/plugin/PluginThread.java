package io.jccl.plugin;

import io.jccl.JcclException;
import io.jccl.net.Connection;
import io.jccl.os.Errors;
import io.jccl.os.NetDevice;
import io.jccl.os.NetPluginContext;
import io.jccl.trace.Log;
import io.jccl.wait.MonotonicClock;
import io.jccl.wait.Polling;
import io.jccl.wait.Threads;
import io.jccl.wait.WakeupSignal;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;

/**
 * The thread that connects and closes a transport's connections, and that polls them while their
 * rank sleeps or makes no call. A plug-in has nothing to sleep on, and many move data only when
 * they are called. The pauses grow with the time since the last event.
 *
 * <p>Some plug-ins share an endpoint among the comms that one thread has made, and destroy it if
 * one of them is aborted. So each transport has a thread of its own.
 */
final class PluginThread implements AutoCloseable {
  private static final long MILLISECOND = 1_000_000;
  private static final long MIN_PAUSE_NANOS = 20_000;
  private static final long MAX_PAUSE_NANOS = 10 * MILLISECOND;

  /** A pause is this fraction of the time since the last event. */
  private static final int PAUSE_DIVISOR = 16;

  /** How long the peers get to end their side of the connections. */
  private static final long END_NANOS = 1_000_000_000;

  /** How long a plug-in may block while it opens one device, or in {@link #close}. */
  private static final Duration BLOCKING_LIMIT = Duration.ofSeconds(10);

  private final NetPluginContext context;
  private final Log log;
  private final TransportClient client;
  private final Selector selector;
  private final Consumer<SelectionKey> onReadable = this::onReadable;
  private final Queue<PluginConnection> arrivals = new ConcurrentLinkedQueue<>();
  private final List<PluginConnection> connections = new ArrayList<>();
  private final Thread thread;
  private final MemorySegment idleHandle =
      Arena.ofAuto().allocate(NetPluginContext.HANDLE_BYTES, 8);
  private final List<Long> idleListeners = new ArrayList<>();
  private volatile boolean isReady;
  private volatile long lastEventAt = MonotonicClock.nanoTime();
  private volatile boolean isClosing;
  private volatile boolean hasClosedAll;

  /**
   * Starts the thread, which takes ownership of the context.
   *
   * @param earlyDevices the devices whose endpoints are made before this returns
   */
  PluginThread(
      int rank,
      NetPluginContext context,
      Log log,
      TransportClient client,
      List<NetDevice> earlyDevices) {
    this.context = context;
    this.log = log;
    this.client = client;
    try {
      selector = Selector.open();
    } catch (IOException e) {
      context.close();
      throw Errors.system("open a selector", e);
    }
    thread = Threads.daemon("jccl-plugin-" + rank, () -> run(earlyDevices));
    thread.start();
    long limitNanos = BLOCKING_LIMIT.toNanos() * Math.max(1, earlyDevices.size());
    if (!Polling.until(() -> isReady || !thread.isAlive(), limitNanos)) {
      isClosing = true;
      throw Errors.system(
          "the network plug-in has not opened its devices in %d s. Set NCCL_NET_PLUGIN=none to do without it"
              .formatted(Duration.ofNanos(limitNanos).toSeconds()));
    }
  }

  void add(PluginConnection connection) {
    arrivals.add(connection);
    pollOften();
  }

  /** Ends the current pause, and makes the next ones short. Any thread may call this. */
  void pollOften() {
    lastEventAt = MonotonicClock.nanoTime();
    selector.wakeup();
    LockSupport.unpark(thread);
  }

  private void run(List<NetDevice> earlyDevices) {
    client.enterGpuContext().run();
    for (NetDevice device : earlyDevices) {
      holdEndpoint(device);
    }
    isReady = true;
    while (!isClosing) {
      pollAndPause();
    }
    poll();
    forEach(PluginConnection::end);
    for (long start = MonotonicClock.nanoTime();
        !canClose() && MonotonicClock.nanoTime() - start < END_NANOS; ) {
      pollAndPause();
    }
    hasClosedAll = closeConnections();
    for (long listener : idleListeners) {
      attemptToClose(() -> context.closeListener(listener));
    }
    attemptToClose(context::close);
    Connection.closeQuietly(selector);
  }

  /** Opens a listener to which nobody connects, so that this thread's endpoint exists. */
  private void holdEndpoint(NetDevice device) {
    synchronized (context) {
      try {
        idleListeners.add(context.listen(device, idleHandle));
      } catch (JcclException e) {
        Log.warnUserOnce(
            "the network plug-in cannot open %s, so calls that need it will fail: %s"
                .formatted(device.name(), e.getMessage()));
      }
    }
  }

  private void pollAndPause() {
    if (poll()) {
      wakeRank();
    }
    long nanos =
        Math.clamp(
            (MonotonicClock.nanoTime() - lastEventAt) / PAUSE_DIVISOR,
            MIN_PAUSE_NANOS,
            MAX_PAUSE_NANOS);
    try {
      if (nanos < MILLISECOND) { // A selector cannot wait for less.
        Polling.sleep(nanos);
        selector.selectNow(onReadable);
      } else {
        selector.select(onReadable, connections.isEmpty() && !isClosing ? 0 : nanos / MILLISECOND);
      }
    } catch (IOException e) {
      forEach(connection -> connection.fail(Errors.system("wait for sockets", e)));
      Polling.sleep(MAX_PAUSE_NANOS);
    }
  }

  private boolean poll() {
    for (PluginConnection next = arrivals.poll(); next != null; next = arrivals.poll()) {
      connections.add(next);
      synchronized (context) {
        next.register(selector);
      }
    }
    boolean moved = false;
    for (int i = 0; i < connections.size(); i++) {
      synchronized (context) {
        moved |= connections.get(i).poll();
      }
    }
    return moved;
  }

  private void onReadable(SelectionKey key) {
    synchronized (context) {
      ((Runnable) key.attachment()).run();
    }
    lastEventAt = MonotonicClock.nanoTime();
    wakeRank();
  }

  private void wakeRank() {
    if (!isClosing) {
      WakeupSignal.fence();
      client.wake().run();
    }
  }

  private boolean canClose() {
    synchronized (context) {
      return connections.stream().allMatch(PluginConnection::canClose);
    }
  }

  private void forEach(Consumer<PluginConnection> action) {
    synchronized (context) {
      connections.forEach(action);
    }
  }

  private boolean closeConnections() {
    synchronized (context) {
      boolean hasSucceeded = true;
      for (PluginConnection connection : connections) {
        hasSucceeded &= attemptToClose(connection::close);
      }
      return hasSucceeded;
    }
  }

  /** Returns whether a step has succeeded, and otherwise logs why not. */
  private boolean attemptToClose(Runnable step) {
    try {
      step.run();
      return true;
    } catch (JcclException e) {
      log.warn("NET/Plugin : while closing, " + e.getMessage());
      return false;
    }
  }

  /**
   * Returns false until {@link #close}, and after it if the plug-in has blocked or failed there.
   */
  boolean hasClosedAll() {
    return hasClosedAll;
  }

  @Override
  public void close() {
    isClosing = true;
    pollOften();
    Threads.join(thread, BLOCKING_LIMIT);
  }
}
