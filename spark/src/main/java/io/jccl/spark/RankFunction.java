package io.jccl.spark;

import io.jccl.Communicator;
import java.io.Serializable;
import java.util.Iterator;
import org.jspecify.annotations.Nullable;

/** The function that each rank runs on its partition. */
@FunctionalInterface
public interface RankFunction<T, R extends @Nullable Object> extends Serializable {
  /**
   * Runs in an executor, and again from the start if Spark retries the stage.
   *
   * @param comm the communicator, whose rank is the partition's index; it is closed after this call
   * @param rows the partition, which may be empty
   * @return this rank's result for the Spark driver, which must be serializable or null
   * @throws Exception to fail the stage
   */
  R call(Communicator comm, Iterator<T> rows) throws Exception;
}
