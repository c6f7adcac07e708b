package io.jccl.spark;

import io.jccl.Communicator;
import java.io.Serializable;
import java.util.Iterator;
import org.jspecify.annotations.Nullable;

/**
 * What one rank does with its partition.
 *
 * @param <T> the type of the rows
 * @param <R> the type of the result
 */
@FunctionalInterface
public interface RankFunction<T, R extends @Nullable Object> extends Serializable {
  /**
   * Runs in an executor, and again from the start if Spark retries the stage.
   *
   * @param comm has the partition's index as its rank, and is closed after this call
   * @param rows the partition, which may be empty
   * @return what the driver is to get from this rank; it must be serializable, or null
   * @throws Exception to fail the stage
   */
  R call(Communicator comm, Iterator<T> rows) throws Exception;
}
