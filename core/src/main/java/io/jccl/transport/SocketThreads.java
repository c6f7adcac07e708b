package io.jccl.transport;

import static java.util.Objects.requireNonNull;

import io.jccl.peers.AdapterRate;
import io.jccl.peers.Peers;
import io.jccl.peers.RemotePeers;
import io.jccl.settings.Settings;
import io.jccl.transport.SocketStripes.Stripe;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;

/**
 * Decides how many sockets and threads carry a proxy's long messages over TCP, and starts the
 * threads on first use. Copying limits one thread to a few GB/s, so each direction has threads of
 * its own, which all peers share.
 */
final class SocketThreads implements AutoCloseable {
  /** NCCL's limit on {@code NCCL_SOCKET_NTHREADS}. */
  private static final int MAX_THREADS = 16;

  private static final int MAX_DEFAULT_THREADS = 4;

  /** By default, the threads of both directions together take half of a rank's cores. */
  private static final int CORES_PER_DEFAULT_THREAD = 4;

  /** What one thread can be trusted to send or receive. The proxy alone does half, both ways. */
  private static final int MEGABITS_PER_THREAD = 20_000;

  /** The threads of one direction, which get stripes in turn. */
  private static final class ThreadPool {
    final List<SocketThread> threads = new CopyOnWriteArrayList<>();
    int assigned;
  }

  private final RemotePeers remotePeers;
  private final Runnable wakeProxy;
  private final int stripes;
  private final int threadsPerDirection;
  private final ThreadPool senders = new ThreadPool();
  private final ThreadPool receivers = new ThreadPool();

  SocketThreads(Peers peers, Runnable wakeProxy) {
    this.wakeProxy = wakeProxy;
    remotePeers = requireNonNull(peers.remotePeers());
    Settings settings = remotePeers.settings();
    stripes =
        settings.sockets(
            defaultThreads(
                Runtime.getRuntime().availableProcessors(),
                remotePeers.ranksOnThisHost(),
                AdapterRate.of(peers, peers.rank())));
    int socketsPerThread = settings.find(Settings.NSOCKS_PERTHREAD).orElse(1);
    threadsPerDirection = Math.clamp(Math.ceilDiv(stripes, socketsPerThread), 1, MAX_THREADS);
  }

  /** Returns the threads for each direction, each with one socket, if the user has not chosen. */
  static int defaultThreads(int cores, int ranksOnHost, AdapterRate adapter) {
    int megabits = adapter.megabits() / Math.max(1, adapter.ranks());
    boolean isRateKnown = megabits > 0 && !adapter.isRdma();
    if (cores < CORES_PER_DEFAULT_THREAD || (isRateKnown && megabits <= MEGABITS_PER_THREAD / 2)) {
      return 0;
    }
    int wanted = isRateKnown ? Math.ceilDiv(megabits, MEGABITS_PER_THREAD) : MAX_DEFAULT_THREADS;
    int affordable = cores / ranksOnHost / CORES_PER_DEFAULT_THREAD;
    return Math.clamp(Math.min(wanted, affordable), 1, MAX_DEFAULT_THREADS);
  }

  /** Returns how many sockets share a long message that this rank sends, or 0 to use no thread. */
  int stripes() {
    return stripes;
  }

  /** Has a thread serve a stripe from now on, and returns that thread. */
  SocketThread assign(Stripe stripe, boolean sends) {
    ThreadPool pool = sends ? senders : receivers;
    if (pool.threads.size() < threadsPerDirection) {
      pool.threads.add(new SocketThread(remotePeers));
    }
    SocketThread thread = pool.threads.get(pool.assigned++ % threadsPerDirection);
    thread.add(stripe);
    return thread;
  }

  /** Any thread may call this. */
  void wakeProxy() {
    wakeProxy.run();
  }

  /** Any thread may call this. */
  void wakeAll() {
    senders.threads.forEach(SocketThread::wake);
    receivers.threads.forEach(SocketThread::wake);
  }

  @Override
  public void close() {
    senders.threads.forEach(SocketThread::close);
    receivers.threads.forEach(SocketThread::close);
  }
}
