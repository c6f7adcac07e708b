package io.jccl.cuda.connect;

import io.jccl.JcclException;
import io.jccl.JcclTimeoutException;
import io.jccl.call.TimeoutMessages;
import io.jccl.cuda.abi.FifoControlBlock;
import io.jccl.cuda.abi.FifoEndpoint;
import io.jccl.cuda.driver.DeviceRegion;
import io.jccl.cuda.driver.PinnedMemoryPool;
import io.jccl.cuda.plan.FifoLayout;
import io.jccl.health.FailureDetector;
import io.jccl.memory.CleanupStack;
import io.jccl.os.Errors;
import io.jccl.peers.Peers;
import io.jccl.transport.ProxyLinks;
import io.jccl.wait.MonotonicClock;
import io.jccl.wait.Polling;
import io.jccl.wait.Threads;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BooleanSupplier;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/**
 * The thread that moves one rank's GPU messages to and from ranks on other machines. It never calls
 * the CUDA driver, whose lock may be held by a thread that waits for a kernel, which in turn waits
 * for the proxy.
 */
final class ProxyThread {
  /**
   * Kernels cannot wake the proxy, so it polls while one may run. It starts to sleep between polls
   * once nothing has moved for this long.
   */
  private static final long BUSY_POLL_NANOS = 20_000_000;

  private static final long SHORT_SLEEP_NANOS = 1_000_000;
  private static final long IDLE_NANOS = 100_000_000;

  /** How long a rank that aborts or exits waits for a peer to accept its last messages. */
  private static final long LAST_SEND_NANOS = 1_000_000_000;

  private final FailureDetector failureDetector;
  private final int size;
  private final FifoLayout fifoLayout;
  private final ProxyLinks links;

  /** For each rank, its index among the ranks of other machines, or -1 for a local rank. */
  private final int[] remoteIndexes;

  /** Two control blocks for each remote rank and FIFO kind: the kernels' and the proxy's. */
  private final DeviceRegion controlBlocks;

  private final NetBuffers netBuffers;
  private final NetBuffers otherRailBuffers;
  private final boolean[] opened; // used only by the rank's calling thread
  private final Queue<Integer> toOpen = new ConcurrentLinkedQueue<>();
  private final Map<Integer, JcclException> linkFailures = new ConcurrentHashMap<>();
  private final List<ProxyConnection> connections = new ArrayList<>(); // proxy thread only
  private @Nullable Thread thread;
  private volatile boolean hasUnsent;
  private final AtomicLong iterations = new AtomicLong();
  private volatile boolean hasEnded;
  private volatile boolean isAsleep;
  private volatile boolean isStopping;

  ProxyThread(GpuInitContext context, FifoLayout fifoLayout, CleanupStack cleanup) {
    this.fifoLayout = fifoLayout;
    Peers peers = context.peers();
    failureDetector = context.failureDetector();
    size = peers.size();
    remoteIndexes = new int[size];
    int remote = 0;
    for (int peer = 0; peer < size; peer++) {
      remoteIndexes[peer] = peers.isLocalPeer(peer) ? -1 : remote++;
    }
    opened = new boolean[4 * size];
    controlBlocks =
        cleanup.own(
            PinnedMemoryPool.allocate(context.gpu(), 4L * remote * FifoControlBlock.BYTES),
            DeviceRegion::close);
    links = new ProxyLinks(peers, context.log(), context.gpu().busId(), context.gpu()::makeCurrent);
    try {
      long bytes = 2L * remote * fifoLayout.bytesPerPeer();
      netBuffers = NetBuffers.open(context, links, bytes, cleanup);
      boolean needsHostMemory =
          netBuffers.memory().isGpuBacked()
              && IntStream.range(0, size)
                  .anyMatch(p -> serves(p) && !links.mayUseGpuMemory(p, true));
      otherRailBuffers = needsHostMemory ? NetBuffers.pinned(context, bytes, cleanup) : netBuffers;
    } finally {
      cleanup.add(this::stop);
    }
  }

  private NetBuffers buffersOf(int peer, boolean sends) {
    return links.mayUseGpuMemory(peer, sends) ? netBuffers : otherRailBuffers;
  }

  boolean serves(int peer) {
    return remoteIndexes[peer] >= 0;
  }

  /** Returns the kernels' receiving and sending endpoints for a remote peer. */
  List<FifoEndpoint> endpoints(int fifoKind, int peer) {
    long local =
        controlBlocks.address + (4L * remoteIndexes[peer] + 2L * fifoKind) * FifoControlBlock.BYTES;
    long offset =
        2L * remoteIndexes[peer] * fifoLayout.bytesPerPeer() + fifoLayout.startOf(fifoKind);
    return LongStream.of(
            buffersOf(peer, false).address() + offset,
            buffersOf(peer, true).address() + offset + fifoLayout.bytesPerPeer())
        .mapToObj(
            start ->
                new FifoEndpoint(
                    local,
                    local + FifoControlBlock.BYTES,
                    start,
                    fifoLayout.slotBytes(fifoKind),
                    0,
                    0,
                    0,
                    local,
                    0,
                    peer,
                    true,
                    true))
        .toList();
  }

  /** Connects an endpoint on its first use, if it leads to another machine. */
  void open(int endpointIndex) {
    if (!opened[endpointIndex] && serves(endpointIndex / 2 % size)) {
      opened[endpointIndex] = true;
      toOpen.add(endpointIndex);
    }
  }

  void wake() {
    if (isAsleep) {
      links.wake();
    }
  }

  @Nullable JcclException linkFailure(int peer) {
    return linkFailures.get(peer);
  }

  void start(BooleanSupplier kernelsMayRun) {
    thread = Threads.daemon("jccl-gpu-proxy", () -> run(kernelsMayRun));
    thread.start();
  }

  private void run(BooleanSupplier kernelsMayRun) {
    try {
      long movedAt = MonotonicClock.nanoTime();
      boolean wasBusy = false;
      while (shouldContinue(movedAt)) {
        boolean isBusy = kernelsMayRun.getAsBoolean() || hasUnsent;
        if (poll() || (isBusy && !wasBusy)) {
          movedAt = MonotonicClock.nanoTime();
        } else if (MonotonicClock.nanoTime() - movedAt
            < (isBusy ? BUSY_POLL_NANOS : SHORT_SLEEP_NANOS)) {
          Thread.yield();
        } else if (sleep(kernelsMayRun)) {
          movedAt = MonotonicClock.nanoTime();
        } else if (MonotonicClock.nanoTime() - movedAt > GpuConnections.IN_FLIGHT_NANOS) {
          checkReceivers(MonotonicClock.nanoTime() - movedAt);
        }
        wasBusy = isBusy;
      }
    } catch (RuntimeException | Error e) {
      failureDetector.fail(
          e instanceof JcclException known ? known : Errors.internal("the proxy thread failed", e));
    } finally {
      hasEnded = true;
    }
  }

  /**
   * Whether the thread should keep running. A rank that aborts after it has done its part still
   * delivers its messages, as long as data keep moving.
   */
  private boolean shouldContinue(long movedAt) {
    // Read these first, because a kernel may send its last message just before they change.
    boolean stops = isStopping;
    boolean hasFailed = failureDetector.failure() != null;
    hasUnsent = !isDrained();
    iterations.incrementAndGet();
    if (!hasFailed) {
      return hasUnsent || !stops;
    }
    return hasUnsent
        && failureDetector.hasAbortedWhileIdle()
        && MonotonicClock.nanoTime() - movedAt < LAST_SEND_NANOS;
  }

  /**
   * Whether everything that kernels had sent before this call has left. Waits for at most a second.
   */
  boolean hasSentAll() {
    long before = iterations.get();
    BooleanSupplier isOver =
        () -> {
          wake();
          return hasEnded || (iterations.get() - before > 1 && !hasUnsent);
        };
    return Polling.until(isOver, LAST_SEND_NANOS) && !hasUnsent;
  }

  /** Sleeps, unless a last poll moves something. Returns whether something moved. */
  private boolean sleep(BooleanSupplier kernelsMayRun) {
    isAsleep = true;
    links.prepareToSleep();
    boolean moved = poll();
    if (!moved) {
      links.sleep(
          isStopping || kernelsMayRun.getAsBoolean() || !isDrained()
              ? SHORT_SLEEP_NANOS
              : IDLE_NANOS);
    }
    isAsleep = false;
    return moved;
  }

  /**
   * Checks the peers to which sends have stalled. The watchdog cannot see this wait, because the
   * sending kernel may have ended.
   */
  private void checkReceivers(long stalledNanos) {
    for (ProxyConnection connection : connections) {
      if (!connection.isDrained()) {
        failureDetector.checkReceiver(connection.peer);
        JcclException linkLost = failureDetector.failureIfUnavailable(connection.peer);
        if (linkLost != null) {
          throw linkLost;
        }
        if (isStopping && stalledNanos > failureDetector.timeout().toNanos()) {
          List<Integer> late = List.of(connection.peer);
          throw new JcclTimeoutException(
              late, TimeoutMessages.timedOut("closing", late, failureDetector.timeout()));
        }
      }
    }
  }

  private boolean poll() {
    for (Integer endpointIndex = toOpen.poll();
        endpointIndex != null;
        endpointIndex = toOpen.poll()) {
      connections.add(connectionFor(endpointIndex));
    }
    boolean moved = false;
    for (int i = connections.size() - 1; i >= 0; i--) {
      ProxyConnection connection = connections.get(i);
      try {
        moved |= connection.poll();
      } catch (JcclException e) {
        if (connection.sends) {
          throw e;
        }
        // This matters only if a kernel later waits for more data from this peer.
        linkFailures.putIfAbsent(connection.peer, e);
        connections.remove(i);
      }
    }
    return moved;
  }

  private ProxyConnection connectionFor(int index) {
    int fifoKind = index / 2 / size;
    int peer = index / 2 % size;
    boolean sends = index % 2 == 1;
    FifoEndpoint endpoint = endpoints(fifoKind, peer).get(index % 2);
    return new ProxyConnection(
        endpoint, sends, links.oneWay(peer, fifoKind, sends), buffersOf(peer, sends));
  }

  private boolean isDrained() {
    for (int i = 0; i < connections.size(); i++) {
      if (!connections.get(i).isDrained()) {
        return false;
      }
    }
    return toOpen.isEmpty();
  }

  /** Stops the thread. Returns when all sent messages have left, or the rank has failed. */
  void stop() {
    if (!isStopping) {
      isStopping = true;
      links.wake();
      if (thread != null) {
        Threads.join(thread);
      }
      links.close();
    }
  }
}
