package io.jccl.spark;

import static io.jccl.spark.SharedCluster.CLUSTER;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.CudaDevice;
import io.jccl.CudaStream;
import io.jccl.DataType;
import io.jccl.ReduceOp;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.apache.spark.api.java.JavaSparkContext;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** Runs an application whose two executors each get one of the worker's emulated GPUs. */
@Tag("slow")
class GpuTest {
  private static final Path EMULATOR = SharedCluster.ROOT.resolve("emulator/target");

  @Test
  @Timeout(300)
  void ranksSumOnTheGpusThatSparkAssigned(@TempDir Path scratch) throws Exception {
    assumeTrue(Files.exists(EMULATOR.resolve("built")), "needs make emulator");
    String jar = scratch.resolve("tests.jar").toString();
    ExampleTest.runTool(
        "jar", "-cf", jar, "-C", SharedCluster.ROOT + "/spark/target/test-classes", ".");

    Process driver =
        CLUSTER.submit(
            "gpu",
            "--jars=" + SharedCluster.JARS,
            "--conf=spark.executor.resource.gpu.amount=1",
            "--conf=spark.task.resource.gpu.amount=1",
            "--conf=spark.executor.extraLibraryPath=" + EMULATOR,
            "--conf=spark.executorEnv.JCCL_CACHE_DIR=" + EMULATOR + "/cache/jccl",
            "--conf=spark.executorEnv.EMULATOR_DEVICES=4",
            "--conf=spark.executorEnv.CUDA_VISIBLE_DEVICES=0,2,3",
            "--class=" + Application.class.getName(),
            jar);
    int status = driver.waitFor();

    String output = CLUSTER.output("gpu");
    assertThat(status).as(output).isZero();
    assertThat(output.lines()).contains("device 1 has 3.0", "device 2 has 3.0");
  }

  public static final class Application {
    private Application() {}

    public static void main(String[] args) {
      try (JavaSparkContext spark = new JavaSparkContext()) {
        SparkRanks.of(spark.parallelize(List.of(1f, 2f), 2))
            .run((comm, rows) -> sum(comm, rows.next()))
            .forEach(IO::println);
      }
    }

    private static String sum(Communicator comm, float row) {
      CudaDevice gpu = SparkRanks.device().orElseThrow();
      float[] value = {row};
      try (CudaStream stream = gpu.newStream()) {
        Buffer data = comm.allocate(DataType.FLOAT32, 1);
        Buffer.of(value).copyTo(data);
        comm.on(stream).allReduce(data, data, ReduceOp.SUM);
        stream.synchronize();
        data.copyTo(Buffer.of(value));
      }
      return "device " + gpu.ordinal() + " has " + value[0];
    }
  }
}
