package io.jccl.cuda.connect;

import io.jccl.JcclException;
import io.jccl.JcclTimeoutException;
import io.jccl.call.TimeoutMessages;
import io.jccl.cuda.abi.FifoEndpoint;
import io.jccl.health.FailureDetector;
import io.jccl.memory.FifoSlots;
import io.jccl.memory.HostBuffer;
import io.jccl.os.Errors;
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
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BooleanSupplier;
import java.util.function.Supplier;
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
  private final ProxyLinks links;
  private final Queue<Supplier<ProxyConnection>> toOpen = new ConcurrentLinkedQueue<>();
  private final Map<Integer, JcclException> linkFailures = new ConcurrentHashMap<>();
  private final List<ProxyConnection> connections =
      new ArrayList<>(); // the thread's, until it ends
  private final PollSchedule<ProxyConnection> schedule = new PollSchedule<>(this::poll);
  private @Nullable Thread thread;
  private volatile boolean hasUnsent;
  private final AtomicInteger drainWaiters = new AtomicInteger();
  private final AtomicLong iterations = new AtomicLong();
  private final AtomicLong collectiveProgress = new AtomicLong();
  private volatile boolean hasEnded;
  private volatile boolean isAsleep;
  private volatile boolean isStopping;
  private boolean isClosed; // guarded by this

  /** Takes ownership of the links. */
  ProxyThread(FailureDetector failureDetector, ProxyLinks links) {
    this.failureDetector = failureDetector;
    this.links = links;
  }

  /** Has the thread connect an endpoint, and serve it from then on. */
  void open(FifoEndpoint endpoint, int fifoKind, boolean sends, HostBuffer memory) {
    FifoSlots slots = new FifoSlots(memory);
    toOpen.add(
        () ->
            new ProxyConnection(
                endpoint,
                fifoKind,
                sends,
                slots,
                links.open(endpoint.peer(), fifoKind, sends, slots)));
  }

  void wake() {
    if (isAsleep) {
      links.wake();
    }
  }

  @Nullable JcclException linkFailure(int peer) {
    return linkFailures.get(peer);
  }

  long collectiveProgress() {
    return collectiveProgress.getOpaque();
  }

  void start(BooleanSupplier kernelsMayRun) {
    thread = Threads.daemon("jccl-gpu-proxy", () -> run(kernelsMayRun));
    thread.start();
  }

  private void run(BooleanSupplier kernelsMayRun) {
    try {
      links.enterThread();
      long movedAt = MonotonicClock.nanoTime();
      boolean wasBusy = false;
      for (boolean mayRun = false; shouldContinue(movedAt, mayRun); ) {
        mayRun = kernelsMayRun.getAsBoolean();
        boolean isBusy = mayRun || hasUnsent;
        if (pollRound(false) || (isBusy && !wasBusy)) {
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
  private boolean shouldContinue(long movedAt, boolean kernelsMayRun) {
    // Read these first, because a kernel may send its last message just before they change.
    boolean stops = isStopping;
    boolean hasFailed = failureDetector.failure() != null;
    // Asking every connection takes long if there are many, so a busy proxy does it on demand.
    if (stops || hasFailed || !kernelsMayRun || drainWaiters.get() > 0) {
      hasUnsent = !isDrained();
    }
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
    drainWaiters.incrementAndGet();
    long before = iterations.get();
    BooleanSupplier isOver =
        () -> {
          wake();
          return hasEnded || (iterations.get() - before > 1 && !hasUnsent);
        };
    boolean isAnswered = Polling.until(isOver, LAST_SEND_NANOS);
    drainWaiters.decrementAndGet();
    if (hasEnded) {
      lookForUnsent(false);
    }
    return isAnswered && !hasUnsent;
  }

  /**
   * Takes over from the ended thread, since a kernel may send after a failure has ended it. The
   * last look comes before the control blocks are freed.
   */
  private synchronized void lookForUnsent(boolean isLastLook) {
    if (!isClosed) {
      hasUnsent = !isDrained();
      isClosed = isLastLook;
    }
  }

  /** Sleeps, unless a last poll moves something. Returns whether something moved. */
  private boolean sleep(BooleanSupplier kernelsMayRun) {
    isAsleep = true;
    links.prepareToSleep();
    boolean moved = pollRound(true);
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

  private boolean pollRound(boolean includesAll) {
    while (!toOpen.isEmpty()) {
      connections.add(toOpen.remove().get());
      schedule.add(connections.getLast());
    }
    links.prepareToPoll();
    return schedule.pollRound(MonotonicClock.nanoTime(), includesAll);
  }

  private boolean poll(ProxyConnection connection) {
    try {
      boolean moved = !connection.hasFailed && connection.poll();
      if (moved && connection.fifoKind == FifoEndpoint.COLLECTIVES) {
        collectiveProgress.setOpaque(collectiveProgress.getPlain() + 1);
      }
      return moved;
    } catch (JcclException e) {
      if (connection.sends) {
        throw e;
      }
      // This matters only if a kernel later waits for more data from this peer.
      linkFailures.putIfAbsent(connection.peer, e);
      connection.hasFailed = true;
      return false;
    }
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
      lookForUnsent(true);
      links.close();
    }
  }
}
