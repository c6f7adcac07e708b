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

/** One rank's life in an executor. */
record RankTask<T, R extends @Nullable Object>(
    RankFunction<T, R> function, Map<String, String> settings) implements Serializable {
  /** How long Spark gets to hear from the rank at fault, before its peers report as well. */
  private static final Duration DEFERENCE = Duration.ofSeconds(5);

  private static final int MOST_CAUSES = 32;

  R run(Iterator<T> rows) throws Exception {
    BarrierTaskContext task = BarrierTaskContext.get();
    try (TaskKillWatcher kill = TaskKillWatcher.of(task)) {
      try (Communicator comm = join(task)) {
        kill.cover(comm);
        return call(comm, rows);
      } catch (Exception e) {
        if (isAnothersFault(e)) {
          Thread.sleep(DEFERENCE); // Spark's kill ends this, and it then counts no failure here
        }
        throw e;
      }
    }
  }

  private R call(Communicator comm, Iterator<T> rows) throws Exception {
    try {
      return function.call(comm, rows);
    } catch (Throwable e) {
      comm.abort(); // or closing would wait for pending work
      throw e;
    }
  }

  /** Each attempt has a new id, so a rank that lingers from an earlier one cannot get in. */
  private Communicator join(BarrierTaskContext task) {
    Config.Builder config = Config.builder();
    settings.forEach(config::set);
    AssignedGpu.of(task).ifPresent(config::device);
    int rank = task.partitionId();
    UniqueId id = rank == 0 ? announceNewId(task) : UniqueId.parse(task.allGather("")[0]);
    return Communicator.initRank(task.numPartitions(), id, rank, config.build());
  }

  private static UniqueId announceNewId(BarrierTaskContext task) {
    UniqueId id = UniqueId.create();
    try {
      task.allGather(id.toString());
      return id;
    } catch (Throwable e) {
      Communicator.initRank(1, id, 0).close(); // the executor listens until the id has been used
      throw e;
    }
  }

  /** A {@code shrink} or {@code grow} that a peer has spoilt has the code, but names no rank. */
  private static boolean isAnothersFault(Throwable failure) {
    return Stream.iterate(failure, Objects::nonNull, Throwable::getCause)
        .limit(MOST_CAUSES)
        .anyMatch(
            cause -> cause instanceof JcclException e && e.code() == ResultCodes.REMOTE_ERROR);
  }
}
