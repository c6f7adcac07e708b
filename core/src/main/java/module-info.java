/**
 * Collective communication between threads and processes, on host and GPU memory.
 *
 * <p>Run with {@code --add-modules jdk.incubator.vector} to get SIMD reductions, and with {@code
 * --enable-native-access=io.jccl}. On the class path, use {@code
 * --enable-native-access=ALL-UNNAMED} instead.
 */
module io.jccl {
  requires java.xml;
  requires jdk.net;
  requires static jdk.incubator.vector;
  requires static jdk.jfr;
  requires static org.jspecify;

  exports io.jccl;
}
