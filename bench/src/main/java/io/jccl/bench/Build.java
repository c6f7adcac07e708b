package io.jccl.bench;

import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.function.UnaryOperator;

/**
 * One rank of one build of the library, in a class loader of its own, so that a JVM can hold two.
 * This interface is all that it shares with its caller.
 */
public interface Build {
  /** An all-reduce on a communicator and buffers of its own. Closing it checks a result. */
  interface Bout extends AutoCloseable {
    /** Seconds a call in one short batch, on the slowest rank. */
    double turn();

    @Override
    void close();
  }

  /**
   * Returns once the bout is warm.
   *
   * @param fromRankZero gives every rank the bytes that rank 0 passes
   */
  Bout begin(int size, int rank, UnaryOperator<byte[]> fromRankZero, String memory, long bytes)
      throws IOException;

  static Build load(URL library) throws ReflectiveOperationException {
    ClassLoader loader =
        new URLClassLoader(
            new URL[] {library, jarOf(Build.class)}, ClassLoader.getPlatformClassLoader()) {
          @Override
          protected Class<?> findClass(String name) throws ClassNotFoundException {
            return name.startsWith(Build.class.getName())
                ? Build.class.getClassLoader().loadClass(name)
                : super.findClass(name);
          }
        };
    return (Build) loader.loadClass(LoadedBuild.class.getName()).getConstructor().newInstance();
  }

  static URL jarOf(Class<?> type) {
    return type.getProtectionDomain().getCodeSource().getLocation();
  }
}
