package io.jccl.spark;

import static java.util.Comparator.comparing;
import static java.util.Objects.requireNonNullElse;
import static java.util.concurrent.TimeUnit.SECONDS;

import io.jccl.JcclException;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeoutException;
import org.apache.spark.HashPartitioner;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.rdd.RDD;
import org.jspecify.annotations.Nullable;
import scala.Tuple2;

/** Runs the job of {@link SparkRanks#run} from the Spark driver. */
final class BarrierJob<T, R extends @Nullable Object> {
  private final RDD<T> data;
  private final RDD<Tuple2<Integer, R>> barrier;

  BarrierJob(RDD<T> data, RankTask<T, R> task) {
    this.data = data;
    barrier = ResultsRdd.of(data, task);
  }

  List<R> run() {
    try (FailureListener listener = FailureListener.of(barrier)) {
      try {
        TaskSlots.await(data, () -> true);
        return await(submit()).stream().sorted(comparing(Tuple2::_1)).map(Tuple2::_2).toList();
      } catch (ExecutionException e) {
        Throwable sparkFailure = requireNonNullElse(e.getCause(), e);
        throw jobFailure(listener.cause().orElse(sparkFailure), sparkFailure);
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new JcclException(
          ResultCodes.INVALID_USAGE, "the thread was interrupted, which cancels the job");
    }
  }

  /**
   * Spark does not retry a barrier stage that is the last of its job, so a shuffle follows it. A
   * single task reads the shuffle, so that all results come from one attempt.
   */
  private Future<List<Tuple2<Integer, R>>> submit() {
    return JavaPairRDD.fromJavaRDD(barrier.toJavaRDD())
        .partitionBy(new HashPartitioner(1))
        .collectAsync();
  }

  private <V> V await(Future<V> job) throws InterruptedException, ExecutionException {
    try {
      while (true) {
        try {
          return job.get(1, SECONDS);
        } catch (TimeoutException _) {
          TaskSlots.await(data, () -> !job.isDone());
        }
      }
    } finally {
      job.cancel(true);
    }
  }

  private static JcclException jobFailure(Throwable cause, Throwable sparkFailure) {
    JcclException failure =
        new JcclException(ResultCodes.REMOTE_ERROR, "the Spark job failed: " + cause);
    failure.initCause(cause);
    if (!sparkFailure.equals(cause)) {
      failure.addSuppressed(sparkFailure);
    }
    return failure;
  }
}
