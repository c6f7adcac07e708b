package io.jccl.spark;

import java.io.Serializable;
import org.apache.spark.Partition;
import org.apache.spark.TaskContext;
import org.apache.spark.rdd.DeterministicLevel;
import org.apache.spark.rdd.RDD;
import org.jspecify.annotations.Nullable;
import scala.Enumeration;
import scala.Function1;
import scala.Tuple2;
import scala.collection.Iterator;
import scala.jdk.javaapi.CollectionConverters;
import scala.reflect.ClassTag;

/** The RDD of the barrier stage. Each partition holds one rank and its result. */
final class ResultsRdd<T, R extends @Nullable Object> extends RDD<Tuple2<Integer, R>> {
  private static final long serialVersionUID = 1;

  private final RDD<T> rows;
  private final RankTask<T, R> task;

  private ResultsRdd(RDD<T> rows, RankTask<T, R> task) {
    super(rows, ClassTag.apply(Tuple2.class));
    this.rows = rows;
    this.task = task;
  }

  static <T, R extends @Nullable Object> ResultsRdd<T, R> of(RDD<T> data, RankTask<T, R> task) {
    var identity = (Function1<Iterator<T>, Iterator<T>> & Serializable) rows -> rows;
    return new ResultsRdd<>(
        data.barrier().mapPartitions(identity, false, data.elementClassTag()), task);
  }

  @Override
  public Partition[] getPartitions() {
    return rows.partitions();
  }

  @Override
  public Iterator<Tuple2<Integer, R>> compute(Partition partition, TaskContext context) {
    try {
      R result = task.run(CollectionConverters.asJava(rows.iterator(partition, context)));
      return Iterator.single(new Tuple2<>(partition.index(), result));
    } catch (Exception e) {
      throw ResultsRdd.<RuntimeException>throwUnchecked(e);
    }
  }

  /**
   * Makes Spark retry all partitions. It would otherwise keep those that succeed just after another
   * has failed, and the retried ones would wait for them forever.
   */
  @Override
  public Enumeration.Value getOutputDeterministicLevel() {
    return DeterministicLevel.INDETERMINATE();
  }

  /**
   * Throws a checked exception undeclared. Scala has no checked exceptions, and the Spark driver
   * should get this one unwrapped.
   */
  @SuppressWarnings({"unchecked", "TypeParameterUnusedInFormals"})
  private static <E extends Exception> E throwUnchecked(Exception e) throws E {
    throw (E) e;
  }
}
