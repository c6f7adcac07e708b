package io.jccl.cuda;

import io.jccl.call.Call;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Chooses streams for a rank's sends and receives, and launches them. Transfers of different call
 * queues must never wait behind each other unless the user has ordered them so, because a peer may
 * be waiting for either. Only the rank's calling thread uses this class.
 */
final class TransferQueue implements AutoCloseable {
  /** A stream that the rank owns, and the calls that may still be on it. */
  private static final class Track {
    final long stream;
    final LastSequenceMap<OrderedCallQueue> calls = new LastSequenceMap<>();

    Track(long stream) {
      this.stream = stream;
    }

    /** Whether the stream has no unfinished calls, except those of the queue {@code own}. */
    boolean isClearFor(@Nullable OrderedCallQueue own) {
      return calls.allMatch(own, (lane, ticket) -> lane.status.finished() >= ticket);
    }
  }

  private final GpuScheduler scheduler;
  private final ProgramLauncher relay;
  private final List<Track> tracks = new ArrayList<>();
  private final List<Call> idle = new ArrayList<>();
  private final List<Call> behind = new ArrayList<>();
  private final List<Call> single = new ArrayList<>();

  TransferQueue(GpuScheduler scheduler, ProgramLauncher relay) {
    this.scheduler = scheduler;
    this.relay = relay;
  }

  /**
   * Launches transfers on the rank's own streams. The calls of idle queues share one launch. Any
   * other call has to wait for an earlier one, so it is launched alone.
   */
  void enqueueOffStream(List<Call> calls) {
    idle.clear();
    behind.clear();
    for (int i = 0; i < calls.size(); i++) {
      OrderedCallQueue lane = scheduler.laneOf(calls.get(i));
      // A queue may become idle meanwhile, but its calls must keep their order.
      (lane.isBusy() || isBehind(lane) ? behind : idle).add(calls.get(i));
    }
    launchOnTrack(idle, null);
    for (int i = 0; i < behind.size(); i++) {
      single.clear();
      single.add(behind.get(i));
      launchOnTrack(single, scheduler.laneOf(behind.get(i)));
    }
  }

  private boolean isBehind(OrderedCallQueue lane) {
    for (int i = behind.size() - 1; i >= 0; i--) {
      if (scheduler.laneOf(behind.get(i)).equals(lane)) {
        return true;
      }
    }
    return false;
  }

  private void launchOnTrack(List<Call> calls, @Nullable OrderedCallQueue busy) {
    if (calls.isEmpty()) {
      return;
    }
    Track track = trackFor(busy);
    launch(calls, -track.stream, track.stream);
    for (int i = 0; i < calls.size(); i++) {
      OrderedCallQueue lane = scheduler.laneOf(calls.get(i));
      track.calls.put(lane, lane.enqueued());
    }
  }

  /**
   * Returns a stream with no calls of other queues. A busy queue keeps its stream, if it is alone
   * on it.
   */
  private Track trackFor(@Nullable OrderedCallQueue busy) {
    Track clear = null;
    for (int i = tracks.size() - 1; i >= 0; i--) {
      Track track = tracks.get(i);
      if (track.isClearFor(busy)) {
        if (busy != null && track.calls.get(busy) == busy.launched()) {
          return track;
        }
        clear = track;
      }
    }
    if (clear == null) {
      clear = new Track(scheduler.device.createStream());
      tracks.add(clear);
    }
    return clear;
  }

  /** Launches all calls together, on a user's stream or on a side stream forked from it. */
  void enqueue(List<Call> calls, GpuStream stream, long handle) {
    launch(calls, stream.id(), handle);
    for (int i = 0; i < calls.size(); i++) {
      OrderedCallQueue lane = scheduler.laneOf(calls.get(i));
      lane.noteUse(stream, lane.enqueued());
    }
  }

  /** Records calls in the graph that a stream is capturing. */
  void capture(List<Call> calls, long stream) {
    calls.forEach(call -> relay.workList.addTransfer(call, 0, scheduler.laneOf(call).index));
    relay.launch(stream);
  }

  private void launch(List<Call> calls, long queue, long stream) {
    for (int i = 0; i < calls.size(); i++) {
      Call call = calls.get(i);
      OrderedCallQueue lane = scheduler.laneOf(call);
      lane.moveTo(queue, stream);
      relay.workList.addTransfer(call, lane.admit(call), lane.index);
    }
    relay.launch(stream);
    for (int i = 0; i < calls.size(); i++) {
      OrderedCallQueue lane = scheduler.laneOf(calls.get(i));
      lane.noteLaunch(lane.enqueued());
    }
  }

  @Override
  public void close() {
    tracks.forEach(track -> scheduler.device.destroyStream(track.stream));
  }
}
