package io.jccl.nccl;

import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.Collections;
import java.util.jar.JarEntry;
import java.util.jar.JarFile;

/**
 * Imitates the start of a typical program, so that the JVM can write a class data sharing (CDS)
 * archive. The build and an installed {@code jccl exec} run it. The archive shortens the first init
 * by a third.
 */
final class CdsTrainingRun {
  private static final int RANKS = 2;
  private static final int ALL_REDUCE = 0;
  private static final int FLOAT32 = 7;

  private CdsTrainingRun() {}

  static void main() throws IOException, ClassNotFoundException {
    loadAllClasses();
    long error = Arena.global().allocate(1).address();
    long id = Arena.global().allocate(Pointers.ID_BYTES).address();
    MemorySegment comms = Arena.global().allocate(ValueLayout.JAVA_LONG, RANKS);
    Nccl.start(error, 1);
    Nccl.getUniqueId(id);
    for (int rank = 0; rank < RANKS; rank++) {
      Nccl.initRank(true, comms.address() + (long) rank * Long.BYTES, RANKS, rank, 1, id, 0);
    }
    Nccl.launchGroup();
    for (long comm : comms.toArray(ValueLayout.JAVA_LONG)) {
      long data = Arena.global().allocate(ValueLayout.JAVA_FLOAT).address();
      Nccl.enqueue(true, ALL_REDUCE, data, data, 1, FLOAT32, 0, 0, comm, 0);
    }
    System.exit(Nccl.launchGroup());
  }

  /**
   * Loads every class, because this run's ranks are threads without a GPU and would miss classes
   * that most programs need.
   */
  private static void loadAllClasses() throws IOException, ClassNotFoundException {
    for (String path : System.getProperty("java.class.path").split(":", -1)) {
      try (JarFile jar = new JarFile(path)) {
        for (JarEntry entry : Collections.list(jar.entries())) {
          String name = entry.getName();
          if (name.endsWith(".class") && !name.endsWith("-info.class")) {
            name = name.substring(0, name.lastIndexOf('.')).replace('/', '.');
            Class.forName(name, false, CdsTrainingRun.class.getClassLoader());
          }
        }
      }
    }
  }
}
