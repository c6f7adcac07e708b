package io.jccl.host.internode;

import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.call.Operation;
import io.jccl.host.HostContext;
import io.jccl.plan.Plan;
import io.jccl.plan.Planner;
import io.jccl.settings.LogSubsystem;
import io.jccl.trace.Log;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;

/**
 * Runs a collective across machines as a pipeline of segments. A segment covers the same byte range
 * of every part of the call, and passes through three phases: a <i>prologue</i> within the machine,
 * an <i>exchange</i> over the network, and an <i>epilogue</i> within the machine. Segments take the
 * pipeline's slots in turn, and the exchanges of different slots overlap.
 *
 * <p>All ranks run prologues and epilogues in the same order, whatever the timing: first one
 * prologue per slot, and then alternately an epilogue and a prologue.
 */
abstract class PipelinedCollective<T extends PipelinedCollective.Track>
    implements Operation, AutoCloseable {
  /** The executor and the state of one segment in flight. */
  static class Track implements AutoCloseable {
    final ScheduleExecutor executor;

    /** The segment's offset in each part, and its length there. */
    long at;

    long bytes;
    boolean crossing;

    Track(ScheduleExecutor executor) {
      this.executor = executor;
    }

    @Override
    public void close() {
      executor.close();
    }
  }

  private static final int CACHE_LINE = 64;

  final int size;
  final ChannelResources shop;
  final Planner planner;
  private final Log log;
  private final List<T> tracks = new ArrayList<>();

  Call call = new Call();
  private long stretch;
  private int width;
  private long segments;
  private long opened;
  private long closed;

  /** Whether a prologue or an epilogue is in progress. */
  private boolean busy;

  PipelinedCollective(HostContext context, ChannelResources shop, Planner planner) {
    this.shop = shop;
    this.planner = planner;
    size = context.peers().size();
    log = context.log();
  }

  abstract T newTrack(int index);

  /** Starts a segment's prologue, which {@link #pollLocal} finishes. */
  void startOpening(T track) {}

  /** Starts a segment's epilogue, which {@link #pollLocal} finishes. */
  void startClosing(T track) {}

  Progress pollLocal() {
    return Progress.DONE;
  }

  /** Starts a segment's exchange. Returns false if another local rank runs it. */
  abstract boolean startCrossing(T track);

  Progress pollCrossing(T track) {
    return track.executor.poll();
  }

  /** Runs after a segment's epilogue. */
  void finish(T track) {}

  /** Whether the call's larger buffer has a part for each rank. */
  static boolean hasParts(CallKind kind) {
    return kind != CallKind.ALL_REDUCE && kind != CallKind.REDUCE && kind != CallKind.BROADCAST;
  }

  /** Returns the size of a call's larger buffer. */
  final long bytesOf(Call call) {
    return call.bytes() * (hasParts(call.kind) ? size : 1);
  }

  /**
   * Returns the plan for a call whose exchange is a collective of this kind and size, and logs the
   * choice.
   */
  final Plan choose(Call call, CallKind kind, long bytes) {
    Plan plan = planner.plan(kind, bytes);
    if (log.logs(LogSubsystem.TUNING)) {
      String decider = planner.decider(kind, bytes);
      log.info(LogSubsystem.TUNING, describeChoice(call.kind, bytesOf(call), plan, decider));
    }
    return plan;
  }

  /** Cuts a call into segments as planned, and sets up at most {@code maxSlots} slots for them. */
  final void cut(Call call, Plan plan, int mostTracks) {
    this.call = call;
    shop.zeroCopy().switchTo(call.kind);
    long most = plan.segmentBytes() / (hasParts(call.kind) ? size : 1);
    stretch = most < CACHE_LINE ? Math.max(Long.BYTES, most & -Long.BYTES) : most & -CACHE_LINE;
    segments = Math.max(1, Math.ceilDiv(call.bytes(), stretch));
    width = (int) Math.min(segments, mostTracks);
    while (tracks.size() < width) {
      tracks.add(newTrack(tracks.size()));
    }
    opened = 0;
    closed = 0;
  }

  @Override
  public final Progress poll() {
    boolean moved = pollOpening();
    for (long segment = closed; segment < opened; segment++) {
      T track = trackOf(segment);
      if (track.crossing) {
        Progress progress = pollCrossing(track);
        moved |= progress != Progress.IDLE;
        track.crossing = progress != Progress.DONE;
      }
    }
    moved |= pollClosing();
    return closed == segments ? Progress.DONE : moved ? Progress.MOVED : Progress.IDLE;
  }

  private boolean opensNext() {
    return opened < segments && opened - closed < width;
  }

  private boolean pollOpening() {
    if (!opensNext()) {
      return false;
    }
    T track = trackOf(opened);
    if (!busy) {
      track.at = opened * stretch;
      track.bytes = Math.min(stretch, call.bytes() - track.at);
      startOpening(track);
    }
    Progress progress = pollLocal();
    busy = progress != Progress.DONE;
    if (!busy) {
      track.crossing = startCrossing(track);
      opened++;
    }
    return progress != Progress.IDLE;
  }

  private boolean pollClosing() {
    T track = trackOf(closed);
    if (opensNext() || track.crossing) {
      return false;
    }
    if (!busy) {
      startClosing(track);
    }
    Progress progress = pollLocal();
    busy = progress != Progress.DONE;
    if (!busy) {
      finish(track);
      closed++;
    }
    return progress != Progress.IDLE;
  }

  /** Whether the prologue or epilogue in progress is waiting for {@code rank}. */
  boolean awaitsLocally(int rank) {
    return false;
  }

  @Override
  public final boolean awaits(int rank) {
    for (long segment = closed; segment < opened; segment++) {
      if (trackOf(segment).crossing && trackOf(segment).executor.awaits(rank)) {
        return true;
      }
    }
    return busy && awaitsLocally(rank);
  }

  private T trackOf(long segment) {
    return tracks.get((int) (segment % width));
  }

  @Override
  public void close() {
    tracks.forEach(Track::close);
  }

  private static String describeChoice(CallKind kind, long bytes, Plan plan, String decider) {
    String name = kind.toString();
    return "%s: %d Bytes -> Algo %s, %d channels, segments of %d Bytes, chosen by %s"
        .formatted(
            name.substring(0, 1).toUpperCase(Locale.ROOT) + name.substring(1),
            bytes,
            plan.algorithm().name(),
            plan.channels(),
            plan.segmentBytes(),
            decider);
  }
}
