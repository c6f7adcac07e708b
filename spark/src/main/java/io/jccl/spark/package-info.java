/** Collectives between the tasks of a Spark stage. Start at {@link io.jccl.spark.SparkRanks}. */
@NullMarked
package io.jccl.spark;

import org.jspecify.annotations.NullMarked;
