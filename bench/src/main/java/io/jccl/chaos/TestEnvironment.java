package io.jccl.chaos;

import java.io.IOException;
import java.nio.file.Path;
import java.util.List;

/** The machines that runs execute on. */
interface TestEnvironment extends AutoCloseable {
  WorkerPool poolOf(int machine);

  /** Starts or stops a fault that {@link Fault.Kind#cutsOff cuts off} a machine. */
  void setCutOff(int machine, Fault.Kind kind, boolean cutOff)
      throws IOException, InterruptedException;

  @Override
  void close();

  /**
   * This machine alone, on which ranks only pretend to be on several. It serves any number of runs
   * at once.
   */
  record Loopback(WorkerPool pool) implements TestEnvironment {
    Loopback(Path scratch) {
      this(new WorkerPool(List.of(), "lo", scratch));
    }

    @Override
    public WorkerPool poolOf(int machine) {
      return pool;
    }

    @Override
    public void setCutOff(int machine, Fault.Kind kind, boolean cutOff) {
      throw new UnsupportedOperationException("a partition needs network namespaces");
    }

    @Override
    public void close() {
      pool.close();
    }
  }
}
