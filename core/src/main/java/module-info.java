/**
 * Collective communication between threads and processes, on host and GPU memory.
 *
 * <p>Run with {@code --add-modules jdk.incubator.vector} for SIMD reductions, and with {@code
 * --enable-native-access=io.jccl} (on the class path, {@code ALL-UNNAMED}).
 */
module io.jccl {
  requires java.xml;
  requires jdk.net;
  requires static jdk.incubator.vector;
  requires static jdk.jfr;
  requires static org.jspecify;

  exports io.jccl;
}
