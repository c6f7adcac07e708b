package io.jccl.health;

import io.jccl.call.CallRecord;
import io.jccl.health.RankProgress.RankActivity;
import io.jccl.os.HostInfo;
import io.jccl.peers.LocalPeers.PeerState;
import io.jccl.peers.Peers;
import io.jccl.peers.RemotePeers;
import io.jccl.peers.state.ProgressReport;
import io.jccl.peers.state.StallInfo;
import io.jccl.wait.MonotonicClock;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * One non-blocking round of asking ranks for their progress. A local peer's answer is read from its
 * shared state, and a rank on another machine is sent a request.
 */
final class StatusPoll {
  /** How long ranks have to answer, counted from the last request. */
  static final long ANSWER_NANOS = 1_000_000_000;

  private final Peers peers;
  private final Map<Integer, ProgressReport> answers = new HashMap<>();

  /** For each waiting local peer, the wait time that it had published when it was first read. */
  private final Map<Integer, Long> firstWaitedMillis = new HashMap<>();

  /** The number of the request that was sent to each rank on another machine. */
  private final Map<Integer, Long> requests = new HashMap<>();

  private long lastAskedNanos = MonotonicClock.nanoTime();

  StatusPoll(Peers peers) {
    this.peers = peers;
  }

  /**
   * Returns a rank's answer, or null if it has not answered yet. The first call sends the request.
   */
  @Nullable ProgressReport answer(int rank) {
    ProgressReport answer = answers.get(rank);
    if (answer == null) {
      RemotePeers remotePeers = peers.remotePeers();
      answer =
          remotePeers == null || peers.isLocalPeer(rank)
              ? readLocal(rank)
              : askRemote(remotePeers, rank);
      if (answer != null) {
        answers.put(rank, answer);
      }
    }
    return answer;
  }

  /**
   * Reads a local peer's report. The shared state of a stopped process stays as it was, so a
   * published wait only counts as an answer if its wait time advances.
   */
  private @Nullable ProgressReport readLocal(int rank) {
    ProgressReport report = peers.sharedStateOf(rank).report();
    if (peers.pid(rank) == HostInfo.PID) {
      return report;
    }
    if (report.stall() == null) {
      return HostInfo.isStopped(peers.pid(rank)) ? null : report;
    }
    Long firstWaited = firstWaitedMillis.putIfAbsent(rank, report.waitedMillis());
    if (firstWaited == null) {
      lastAskedNanos = MonotonicClock.nanoTime();
    }
    return firstWaited == null || firstWaited == report.waitedMillis() ? null : report;
  }

  private @Nullable ProgressReport askRemote(RemotePeers remotePeers, int rank) {
    Long request = requests.get(rank);
    if (request == null) {
      requests.put(rank, remotePeers.requestReport(rank));
      lastAskedNanos = MonotonicClock.nanoTime();
      return null;
    }
    return remotePeers.reportFor(rank, request);
  }

  boolean isOutOfTime() {
    return MonotonicClock.nanoTime() - lastAskedNanos > ANSWER_NANOS;
  }

  /** Asks all ranks. Returns true once all have answered or the time is up. */
  boolean askAll() {
    boolean complete = true;
    for (int rank = 0; rank < peers.size(); rank++) {
      complete &= peers.peerState(rank) != PeerState.ALIVE || answer(rank) != null;
    }
    return complete || isOutOfTime();
  }

  /**
   * Returns a rank's answer. For a local peer that has not answered, returns its possibly stale
   * shared state.
   */
  @Nullable ProgressReport report(int rank) {
    ProgressReport answer = answers.get(rank);
    return answer == null && peers.isLocalPeer(rank) ? peers.sharedStateOf(rank).report() : answer;
  }

  List<RankProgress> progresses() {
    return IntStream.range(0, peers.size()).mapToObj(this::progress).toList();
  }

  RankProgress progress(int rank) {
    ProgressReport report = report(rank);
    StallInfo stall = report == null ? null : report.stall();
    CallRecord last = report == null ? lastCompletedCollective() : report.last();
    return new RankProgress(
        rank,
        peers.host(rank),
        peers.pid(rank),
        activity(rank),
        report == null ? 0 : report.collectives(),
        stall == null ? last : stall.call(),
        report == null || stall == null ? 0 : report.waitedMillis(),
        stall == null ? List.of() : stall.awaited());
  }

  RankActivity activity(int rank) {
    PeerState peerState = peers.peerState(rank);
    ProgressReport answer = answers.get(rank);
    if (peerState != PeerState.ALIVE) {
      return peerState == PeerState.DEAD ? RankActivity.DEAD : RankActivity.CLOSED;
    }
    if (answer == null) {
      return RankActivity.SILENT;
    }
    return answer.failed()
        ? RankActivity.FAILED
        : answer.stall() == null ? RankActivity.WORKING : RankActivity.WAITING;
  }

  /**
   * Returns the last collective that completed on this rank, which all ranks must therefore have
   * made.
   */
  private @Nullable CallRecord lastCompletedCollective() {
    return peers.sharedState().history().callRecords().reversed().stream()
        .filter(callRecord -> callRecord.done() && !callRecord.kind().isTransfer())
        .findFirst()
        .orElse(null);
  }
}
