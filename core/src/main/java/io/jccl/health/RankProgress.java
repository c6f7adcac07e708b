package io.jccl.health;

import io.jccl.call.CallRecord;
import io.jccl.os.HostInfo;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Where a {@link StatusPoll} found a rank.
 *
 * @param call the one in which it waits, or else its last known one
 */
public record RankProgress(
    int rank,
    String host,
    long pid,
    State state,
    @Nullable CallRecord call,
    long waitedMillis,
    List<Integer> awaited) {
  /** What a rank is doing. */
  public enum State {
    /** Outside any long wait. */
    WORKING,
    WAITING,
    /** Stopped, or cut off. */
    SILENT,
    FAILED,
    CLOSED,
    DEAD
  }

  /** Why this rank holds up others, as a sentence. */
  String account() {
    String doing =
        switch (state) {
          case WORKING -> call == null || call.done() ? "has not arrived" : "does not go on";
          case WAITING -> "has not arrived, and has work in the background";
          case SILENT -> "does not answer, so it is stopped or cut off";
          case FAILED -> "has failed";
          case CLOSED, DEAD -> "has gone";
        };
    String last =
        call == null
            ? "it has made no call"
            : "its last " + (state == State.SILENT ? "known " : "") + "call was " + call;
    return "R" + HostInfo.describe(rank, pid, host).substring(1) + " " + doing + "; " + last;
  }
}
