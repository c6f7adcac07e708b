package io.jccl.spark;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;

/**
 * The cluster that all tests share, and an application on it with two executors of two slots each.
 * Both end with the JVM, and leave their log in target/.
 */
final class SharedCluster {
  static final int SLOTS = 4;
  static final Path ROOT = Path.of(System.getProperty("jccl.root"));
  static final String JARS =
      ROOT + "/core/target/jccl.jar," + ROOT + "/spark/target/jccl-spark.jar";

  /** The folder for the manual's compiled snippets, which is on the executors' class path. */
  static final Path SNIPPETS;

  static final LocalSparkCluster CLUSTER;
  static final JavaSparkContext SPARK;

  static {
    try {
      Path home = Files.createTempDirectory(ROOT.resolve("spark/target"), "cluster");
      SNIPPETS = Files.createDirectory(home.resolve("snippets"));
      CLUSTER = new LocalSparkCluster(home, "info");
    } catch (IOException | InterruptedException e) {
      throw new IllegalStateException(e);
    }
    SparkConf conf = CLUSTER.conf("tests", SLOTS / 2);
    String classPath = "spark.executor.extraClassPath";
    SPARK =
        new JavaSparkContext(
            conf.set(classPath, conf.get(classPath) + ":" + SNIPPETS)
                .set("spark.stage.maxConsecutiveAttempts", "2"));
  }

  private SharedCluster() {}

  /** Returns two partitions, which Spark assigns to different executors. */
  static JavaRDD<Integer> pair() {
    return SPARK.parallelize(List.of(1, 2), 2);
  }
}
