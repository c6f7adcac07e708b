package io.jccl.spark;

import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.JcclException;
import io.jccl.UniqueId;
import java.io.Serializable;
import java.time.Duration;
import java.util.Iterator;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;
import org.apache.spark.BarrierTaskContext;
import org.jspecify.annotations.Nullable;

/** Runs one rank in an executor: it joins the communicator, calls the function, and closes. */
record RankTask<T, R extends @Nullable Object>(
    RankFunction<T, R> function, Map<String, String> settings) implements Serializable {
  /**
   * How long a rank delays reporting a peer's failure, so that Spark hears from the rank at fault
   * first.
   */
  private static final Duration PEER_FAILURE_DELAY = Duration.ofSeconds(5);

  private static final int MAX_CAUSES = 32;

  R run(Iterator<T> rows) throws Exception {
    BarrierTaskContext task = BarrierTaskContext.get();
    try (TaskKillWatcher killWatcher = TaskKillWatcher.of(task)) {
      try (Communicator comm = join(task)) {
        killWatcher.abortOnKill(comm);
        return call(comm, rows);
      } catch (Exception e) {
        if (isCausedByPeer(e)) {
          // Spark's kill interrupts this sleep, and Spark then counts no failure for this task.
          Thread.sleep(PEER_FAILURE_DELAY);
        }
        throw e;
      }
    }
  }

  private R call(Communicator comm, Iterator<T> rows) throws Exception {
    try {
      return function.call(comm, rows);
    } catch (Throwable e) {
      comm.abort(); // otherwise close would wait for pending work
      throw e;
    }
  }

  /** Each attempt has a new id, so a rank that is left over from an earlier attempt cannot join. */
  private Communicator join(BarrierTaskContext task) {
    Config.Builder config = Config.builder();
    settings.forEach(config::set);
    AssignedGpu.of(task).ifPresent(config::device);
    int rank = task.partitionId();
    UniqueId id = rank == 0 ? broadcastNewId(task) : UniqueId.parse(task.allGather("")[0]);
    return Communicator.initRank(task.numPartitions(), id, rank, config.build());
  }

  private static UniqueId broadcastNewId(BarrierTaskContext task) {
    UniqueId id = UniqueId.create();
    try {
      task.allGather(id.toString());
      return id;
    } catch (Throwable e) {
      Communicator.initRank(1, id, 0).close(); // uses the id up, which closes its listener
      throw e;
    }
  }

  /**
   * Tests the result code, because a {@code shrink} or {@code grow} that fails because of a peer
   * has that code but names no rank.
   */
  private static boolean isCausedByPeer(Throwable failure) {
    return Stream.iterate(failure, Objects::nonNull, Throwable::getCause)
        .limit(MAX_CAUSES)
        .anyMatch(
            cause -> cause instanceof JcclException e && e.code() == ResultCodes.REMOTE_ERROR);
  }
}
