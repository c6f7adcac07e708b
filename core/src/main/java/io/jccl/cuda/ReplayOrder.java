package io.jccl.cuda;

import io.jccl.call.Call;
import io.jccl.cuda.driver.CudaEvent;
import io.jccl.cuda.driver.GpuContext;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;

/**
 * Orders one rank's graph replays with each other and with its eager calls.
 *
 * <p>The host does not see a replay, so the order comes from an event for each call queue. A graph
 * waits for the event before its first call of the queue, and records it after its last (see {@link
 * CapturedCalls}). An eager launch does the same, but only while a graph uses its queue.
 *
 * <p>Only the rank's calling thread uses this class, except for {@link #hasUnfinishedReplay} and
 * {@link QueueEvent#removeGraph}.
 */
final class ReplayOrder implements AutoCloseable {
  /** The event of one call queue. */
  final class QueueEvent {
    /** Graphs record this event, and all work waits for it. */
    final CudaEvent event = new CudaEvent(device);

    /**
     * Eager calls record this event, and graphs wait for it too. For transfers it is another one,
     * since it follows a whole group: an eager transfer must not wait for other peers' transfers.
     */
    final CudaEvent eagerEvent;

    private final OrderedCallQueue queue;
    private final AtomicInteger graphs = new AtomicInteger();
    private @Nullable GpuStream ownStream;

    private QueueEvent(OrderedCallQueue queue) {
      this.queue = queue;
      eagerEvent = queue.isForCollectives() ? event : new CudaEvent(device);
    }

    List<CudaEvent> events() {
      return eagerEvent.equals(event) ? List.of(event) : List.of(event, eagerEvent);
    }

    /** Counts a graph that uses the queue. All of the queue's eager calls must be launched. */
    void addGraph() {
      uses.incrementAndGet();
      // Without a graph, eager calls have not recorded the event.
      if (graphs.getAndIncrement() == 0 && queue.isBusy()) {
        long stream = ownStream().peekHandle();
        queue.makeStreamWait(stream, queue.launched());
        eagerEvent.record(stream);
      }
    }

    /** Stops counting a graph, which must be destroyed and have no replay in progress. */
    void removeGraph() {
      graphs.decrementAndGet();
      uses.decrementAndGet();
    }

    private GpuStream ownStream() {
      if (ownStream == null) {
        ownStream = new GpuStream(device, device.spareStreams.take(), true);
      }
      return ownStream;
    }
  }

  private final GpuScheduler scheduler;
  private final GpuContext device;
  private final boolean isEnabled;
  private final Map<OrderedCallQueue, QueueEvent> events = new ConcurrentHashMap<>();

  /** The sum of all queues' graph counts. While it is 0, eager calls read nothing else. */
  private final AtomicInteger uses = new AtomicInteger();

  ReplayOrder(GpuScheduler scheduler, GpuContext device, boolean isEnabled) {
    this.isEnabled = isEnabled;
    this.scheduler = scheduler;
    this.device = device;
  }

  /** Returns null if the user orders replays, and wants graphs without event nodes. */
  @Nullable QueueEvent eventOf(OrderedCallQueue queue) {
    return isEnabled ? events.computeIfAbsent(queue, QueueEvent::new) : null;
  }

  /**
   * Returns the stream for collectives that have no exposed stream, or null if no graph has a
   * collective. Such calls cannot wait on the host, where a later replay would overtake them.
   */
  @Nullable GpuStream ownStreamFor(List<Call> calls) {
    for (int i = 0; uses.get() != 0 && i < calls.size(); i++) {
      QueueEvent used = eventInUse(calls.get(i));
      if (used != null) {
        return used.ownStream();
      }
    }
    return null;
  }

  /** Whether a replay has been launched and has not ended. This calls the driver. */
  boolean hasUnfinishedReplay() {
    return events.values().stream()
        .anyMatch(each -> each.graphs.get() != 0 && each.event.isPending());
  }

  /** Makes a stream wait for the replays that come before these eager calls. */
  void beforeLaunch(List<Call> calls, long stream) {
    for (int i = 0; uses.get() != 0 && i < calls.size(); i++) {
      QueueEvent used = firstUse(calls, i);
      if (used != null) {
        used.event.makeStreamWait(device, stream);
      }
    }
  }

  /** Makes later replays wait for these eager calls, which have just been launched on a stream. */
  void afterLaunch(List<Call> calls, long stream) {
    for (int i = 0; uses.get() != 0 && i < calls.size(); i++) {
      QueueEvent used = firstUse(calls, i);
      if (used != null) {
        used.eagerEvent.record(stream);
      }
    }
  }

  /** Like {@link #eventInUse}, but returns null if the previous call has the same queue. */
  private @Nullable QueueEvent firstUse(List<Call> calls, int i) {
    Call call = calls.get(i);
    return i > 0 && scheduler.queueOf(call).equals(scheduler.queueOf(calls.get(i - 1)))
        ? null
        : eventInUse(call);
  }

  private @Nullable QueueEvent eventInUse(Call call) {
    QueueEvent found = events.get(scheduler.queueOf(call));
    return found != null && found.graphs.get() != 0 ? found : null;
  }

  @Override
  public void close() {
    for (QueueEvent each : events.values()) {
      each.events().forEach(CudaEvent::close);
      if (each.ownStream != null) {
        each.ownStream.close();
      }
    }
  }
}
