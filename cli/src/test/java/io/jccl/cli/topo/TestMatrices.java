package io.jccl.cli.topo;

import io.jccl.topology.InputFile;
import io.jccl.topology.Topology;
import java.util.function.IntBinaryOperator;
import java.util.stream.IntStream;

/** Builds and reads the output of {@code nvidia-smi topo -m} for tests. */
final class TestMatrices {
  private TestMatrices() {}

  static Topology read(String text) {
    return TopologyReader.read(new InputFile("topology", text));
  }

  /**
   * Returns a matrix as {@code nvidia-smi topo -m} prints it, with half of the GPUs on each of two
   * NUMA nodes.
   */
  static String matrix(int gpus, IntBinaryOperator links) {
    StringBuilder text = new StringBuilder();
    IntStream.range(0, gpus).forEach(gpu -> text.append("\tGPU" + gpu));
    text.append("\tCPU Affinity\tNUMA Affinity\n");
    for (int a = 0; a < gpus; a++) {
      text.append("GPU" + a);
      for (int b = 0; b < gpus; b++) {
        int count = a == b ? 0 : links.applyAsInt(a, b);
        String pcie = 2 * a / gpus == 2 * b / gpus ? "NODE" : "SYS";
        text.append("\t" + (a == b ? " X " : count > 0 ? "NV" + count : pcie));
      }
      text.append(2 * a < gpus ? "\t0-7\t0\n" : "\t8-15\t1\n");
    }
    return text.toString();
  }
}
