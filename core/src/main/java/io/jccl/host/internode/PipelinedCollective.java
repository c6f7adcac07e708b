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
 * A collective that spans machines. It is cut into segments, each the same <i>stretch</i> of every
 * part. A segment is <i>opened</i> within the machine, <i>crosses</i> the network on a track, and
 * is <i>closed</i> within the machine. Segments take the tracks in turn, and cross side by side.
 *
 * <p>All ranks open and close in the same order, whatever the timing: as many openings as there are
 * tracks, and then a closing and an opening in turn.
 */
abstract class PipelinedCollective<T extends PipelinedCollective.Track>
    implements Operation, AutoCloseable {
  /** What one segment at a time needs. */
  static class Track implements AutoCloseable {
    final ScheduleExecutor executor;

    /** Where the segment's stretch starts in each part, and its length. */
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

  /** Whether an opening or a closing is under way. */
  private boolean busy;

  PipelinedCollective(HostContext context, ChannelResources shop, Planner planner) {
    this.shop = shop;
    this.planner = planner;
    size = context.peers().size();
    log = context.log();
  }

  abstract T newTrack(int index);

  /** Starts to open a segment, which {@link #pollLocal} finishes. */
  void startOpening(T track) {}

  /** Starts to close a segment, which {@link #pollLocal} finishes. */
  void startClosing(T track) {}

  Progress pollLocal() {
    return Progress.DONE;
  }

  /** Starts an opened segment on its way. Returns false if that is another rank's job. */
  abstract boolean startCrossing(T track);

  Progress pollCrossing(T track) {
    return track.executor.poll();
  }

  /** Follows a segment's closing. */
  void finish(T track) {}

  /** Whether the call's larger buffer has a part for each rank. */
  static boolean hasParts(CallKind kind) {
    return kind != CallKind.ALL_REDUCE && kind != CallKind.REDUCE && kind != CallKind.BROADCAST;
  }

  /** The bytes of a call's larger buffer. */
  final long bytesOf(Call call) {
    return call.bytes() * (hasParts(call.kind) ? size : 1);
  }

  /** The plan for a call that crosses the network as this collective, with so many bytes. */
  final Plan choose(Call call, CallKind kind, long bytes) {
    Plan plan = planner.plan(kind, bytes);
    if (log.logs(LogSubsystem.TUNING)) {
      String decider = planner.decider(kind, bytes);
      log.info(LogSubsystem.TUNING, describeChoice(call.kind, bytesOf(call), plan, decider));
    }
    return plan;
  }

  /** Cuts a call as planned, for so many tracks. */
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

  /** Whether an opening or a closing cannot go on until {@code rank} acts. */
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
