package io.jccl.health;

import io.jccl.call.CallRecord;
import io.jccl.call.CallSignature;
import io.jccl.os.HostInfo;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The progress of one rank, as a {@link StatusPoll} found it.
 *
 * @param collectives the number of its last collective, or 0 if that is unknown
 * @param call the call in which the rank waits, or else its last known call
 */
public record RankProgress(
    int rank,
    String host,
    long pid,
    RankActivity activity,
    long collectives,
    @Nullable CallRecord call,
    long waitedMillis,
    List<Integer> awaited) {
  /** What a rank is doing. */
  public enum RankActivity {
    /** The rank is not in a long wait. */
    WORKING,
    WAITING,
    /** The rank does not answer, because it is stopped or unreachable. */
    SILENT,
    FAILED,
    CLOSED,
    DEAD
  }

  /** Returns a sentence that says why this rank holds up the others, who may be in a call. */
  String explanation(@Nullable CallRecord stalled) {
    String doing =
        switch (activity) {
          case WORKING ->
              hasEnqueued(stalled)
                  ? "has enqueued the call, but its GPU or its link is behind"
                  : call == null || call.done() ? "has not arrived" : "does not go on";
          case WAITING -> "has not arrived, and has work in the background";
          case SILENT -> "does not answer, so it is stopped or cut off";
          case FAILED -> "has failed";
          case CLOSED, DEAD -> "has gone";
        };
    String last =
        call == null
            ? "it has made no call"
            : "its last " + (activity == RankActivity.SILENT ? "known " : "") + "call was " + call;
    return "R" + HostInfo.describe(rank, pid, host).substring(1) + " " + doing + "; " + last;
  }

  private boolean hasEnqueued(@Nullable CallRecord stalled) {
    return stalled != null
        && stalled.onGpu()
        && !stalled.kind().isTransfer()
        && !CallSignature.precedes(collectives, stalled.number());
  }
}
