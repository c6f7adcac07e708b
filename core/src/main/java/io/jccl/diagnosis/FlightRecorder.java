package io.jccl.diagnosis;

import io.jccl.JcclException;
import io.jccl.JcclTimeoutException;
import io.jccl.RankFailedException;
import io.jccl.os.Errors;
import io.jccl.os.HostInfo;
import io.jccl.peers.Peers;
import io.jccl.settings.Settings;
import io.jccl.wait.Threads;
import java.time.Duration;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Writes a failing rank's last calls to a file. It does the same for the local peers that the rank
 * blames, which may be dead or stopped.
 *
 * <p>A shared folder may hang for the same reason that the job has failed. So the files are written
 * on a separate thread, and the failing rank waits for it only briefly.
 */
public final class FlightRecorder implements AutoCloseable {
  private static final Duration JOIN_TIMEOUT = Duration.ofSeconds(1);
  private static final int MAX_PEER_RECORDS = 8;

  private final String communicator;
  private final Peers peers;
  private final Settings settings;
  private final long startedMillis = System.currentTimeMillis();
  private volatile @Nullable Thread cleanupThread;

  public FlightRecorder(String communicator, Peers peers, Settings settings) {
    this.communicator = communicator;
    this.peers = peers;
    this.settings = settings;
  }

  /** Writes the records. This runs on the failing thread, while the shared state is still valid. */
  public void record(JcclException failure) {
    Map<String, String> texts = formatRecords(failure);
    FlightRecordDirectory folder =
        new FlightRecordDirectory(settings, communicator, Errors.isAbort(failure));
    try {
      Threads.join(start("jccl-recorder", () -> folder.store(texts, startedMillis)), JOIN_TIMEOUT);
      if (folder.needsCleanup()) {
        Thread started = start("jccl-record-cleanup", folder::deleteOldRecords);
        cleanupThread = started;
        if (folder.isOverfull()) {
          // Earlier processes have exited before their cleanup finished, so this one waits for it.
          Threads.join(started, JOIN_TIMEOUT);
        }
      }
    } catch (OutOfMemoryError noThreadLeft) {
      folder.store(texts, startedMillis);
    }
  }

  /** Returns the text of each record, by file name. */
  public Map<String, String> formatRecords(JcclException failure) {
    long now = System.currentTimeMillis();
    List<RankProcess> blamed = new ArrayList<>();
    for (int rank : blamedBy(failure)) {
      blamed.add(process(rank));
    }
    Map<String, String> texts = new LinkedHashMap<>();
    texts.put(
        "rank-" + peers.rank() + ".txt",
        heading(process(peers.rank()), now)
            .error(failure, blamed)
            .calls(peers.sharedState().history().callRecords()));
    for (RankProcess other : blamed) {
      if (texts.size() <= MAX_PEER_RECORDS && needsRecordFromPeer(other.rank())) {
        texts.put(
            "rank-" + other.rank() + ".seen.txt",
            heading(other, now)
                .witness(peers.rank(), state(other.rank()))
                .error(failure, blamed)
                .calls(peers.sharedStateOf(other.rank()).history().callRecords()));
      }
    }
    return texts;
  }

  private static List<Integer> blamedBy(JcclException failure) {
    if (failure instanceof RankFailedException failed) {
      return failed.ranks();
    }
    return failure instanceof JcclTimeoutException timedOut ? timedOut.ranks() : List.of();
  }

  private FlightRecordFormatter heading(RankProcess subject, long nowMillis) {
    return new FlightRecordFormatter(communicator, peers.size(), subject, startedMillis, nowMillis);
  }

  private RankProcess process(int rank) {
    return new RankProcess(rank, peers.host(rank), peers.pid(rank));
  }

  /**
   * Returns whether a rank is a local peer that writes no record of its own. A peer that has failed
   * writes one.
   */
  private boolean needsRecordFromPeer(int rank) {
    return peers.isLocalPeer(rank) && !peers.sharedStateOf(rank).hasFailed();
  }

  private String state(int localPeer) {
    return switch (peers.peerState(localPeer)) {
      case ALIVE -> HostInfo.isStopped(peers.pid(localPeer)) ? "stopped" : "running";
      case CLOSED -> "closed";
      case DEAD -> "dead";
    };
  }

  private static Thread start(String name, Runnable work) {
    Thread thread = Threads.daemon(name, work);
    thread.start();
    return thread;
  }

  @Override
  public void close() {
    Thread busy = cleanupThread;
    if (busy != null) {
      Threads.join(busy, JOIN_TIMEOUT);
    }
  }
}
