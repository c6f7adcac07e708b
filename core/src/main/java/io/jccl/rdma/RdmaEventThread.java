package io.jccl.rdma;

import io.jccl.JcclException;
import io.jccl.os.Poll;
import io.jccl.os.RdmaDevice;
import io.jccl.wait.Threads;
import io.jccl.wait.WakeupSignal;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;

/**
 * Waits for the events of a rank's adapters on a background thread, and wakes the rank. It also
 * runs the handshakes of the rank's links, so that a peer's short send need not wait for this rank
 * to make a call.
 */
final class RdmaEventThread implements AutoCloseable {
  private static final int HANDSHAKE_TICK_MILLIS = 1;

  private final List<Adapter> adapters;
  private final Runnable wake;
  private final Poll events;
  private final Queue<RdmaHandshake> handshakes = new ConcurrentLinkedQueue<>();
  private final Thread thread;
  private int watchedAdapters;
  private volatile boolean stopping;

  RdmaEventThread(int rank, OpenPorts ports, Runnable wake) {
    adapters = ports.adapters;
    this.wake = wake;
    events = new Poll(2 * ports.usable().size());
    thread = Threads.daemon("jccl-rdma-" + rank, this::run);
    thread.start();
  }

  void add(RdmaHandshake handshake) {
    handshakes.add(handshake);
    events.wake();
  }

  private void run() {
    while (!stopping) {
      watchNewAdapters();
      events.await(handshakes.isEmpty() ? -1 : HANDSHAKE_TICK_MILLIS);
      boolean hasEvent = false;
      for (int i = 0; i < adapters.size(); i++) {
        hasEvent |= handleEvents(adapters.get(i), 2 * i, 2 * i + 1);
      }
      if (handshakes.removeIf(RdmaEventThread::pollHandshake) || hasEvent) {
        WakeupSignal.fence();
        wake.run();
      }
    }
  }

  /** Links to other rails open further adapters. */
  private void watchNewAdapters() {
    for (; watchedAdapters < adapters.size(); watchedAdapters++) {
      RdmaDevice device = adapters.get(watchedAdapters).device;
      events.watch(2 * watchedAdapters, device.completionEventFd());
      events.watch(2 * watchedAdapters + 1, device.asyncEventFd());
    }
  }

  private boolean handleEvents(Adapter adapter, int queueEvents, int portEvents) {
    try {
      if (events.isReady(queueEvents)) {
        adapter.device.takeCompletionEvent();
      }
      if (events.isReady(portEvents)) {
        adapter.takePortEvent();
      }
      return events.isReady(queueEvents) || events.isReady(portEvents);
    } catch (JcclException e) {
      adapter.markDown(String.valueOf(e.getMessage()));
      events.ignore(queueEvents);
      events.ignore(portEvents);
      return true;
    }
  }

  private static boolean pollHandshake(RdmaHandshake handshake) {
    handshake.poll();
    return handshake.outcome() != null;
  }

  @Override
  public void close() {
    stopping = true;
    events.wake();
    Threads.join(thread);
    events.close();
  }
}
