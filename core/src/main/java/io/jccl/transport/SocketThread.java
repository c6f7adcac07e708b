package io.jccl.transport;

import io.jccl.os.Errors;
import io.jccl.peers.RemotePeers;
import io.jccl.transport.SocketStripes.Stripe;
import io.jccl.wait.MonotonicClock;
import io.jccl.wait.Threads;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.jspecify.annotations.Nullable;

/** A thread that helps a proxy by serving some {@link SocketStripes}, and owns their sockets. */
final class SocketThread implements AutoCloseable {
  /** Polling for this long bridges the gaps between the messages of one call. */
  private static final long BUSY_POLL_NANOS = 500_000;

  private static final long SLEEP_NANOS = 1_000_000_000;

  private final TcpSockets sockets;
  private final List<Stripe> stripes = new CopyOnWriteArrayList<>();
  private final Thread thread = Threads.daemon("jccl-gpu-socket", this::run);
  private volatile boolean isAsleep;
  private volatile boolean isStopping;
  private volatile @Nullable Throwable failure;

  SocketThread(RemotePeers remotePeers) {
    sockets = new TcpSockets(remotePeers);
    thread.start();
  }

  void add(Stripe stripe) {
    stripes.add(stripe);
  }

  /** Call this after a stripe has got work, or a connection has been made. */
  void wake() {
    if (isAsleep) {
      sockets.wake();
    }
  }

  /** Throws if the thread has failed. */
  void check() {
    Throwable cause = failure;
    if (cause != null) {
      throw Errors.internal("a socket thread failed: " + cause, cause);
    }
  }

  private void run() {
    try {
      long movedAt = MonotonicClock.nanoTime();
      while (!isStopping) {
        if (poll()) {
          movedAt = MonotonicClock.nanoTime();
        } else if (MonotonicClock.nanoTime() - movedAt < BUSY_POLL_NANOS) {
          Thread.yield();
        } else if (sleep()) {
          movedAt = MonotonicClock.nanoTime();
        }
      }
    } catch (RuntimeException | Error e) {
      failure = e;
    }
  }

  /** Sleeps, unless a last poll moves something. Returns whether something moved. */
  private boolean sleep() {
    isAsleep = true;
    sockets.prepareToSleep();
    boolean moved = poll();
    if (!moved) {
      sockets.sleep(SLEEP_NANOS);
    }
    isAsleep = false;
    return moved;
  }

  private boolean poll() {
    boolean moved = false;
    for (int i = 0; i < stripes.size(); i++) {
      moved |= stripes.get(i).poll(sockets);
    }
    return moved;
  }

  @Override
  public void close() {
    isStopping = true;
    sockets.wake();
    Threads.join(thread);
    sockets.close();
  }
}
