package io.jccl.chaos;

import java.io.IOException;
import java.nio.file.Path;
import java.util.List;

/** Where runs take place. */
interface Site extends AutoCloseable {
  Crew crewOf(int machine);

  /** Starts or stops a fault that {@link Fault.Kind#cutsOff cuts off} a machine. */
  void setCutOff(int machine, Fault.Kind how, boolean cutOff)
      throws IOException, InterruptedException;

  @Override
  void close();

  /** This machine, on which ranks only claim to be on several. It takes any number of runs. */
  record Loopback(Crew crew) implements Site {
    Loopback(Path scratch) {
      this(new Crew(List.of(), "lo", scratch));
    }

    @Override
    public Crew crewOf(int machine) {
      return crew;
    }

    @Override
    public void setCutOff(int machine, Fault.Kind how, boolean cutOff) {
      throw new UnsupportedOperationException("a partition needs network namespaces");
    }

    @Override
    public void close() {
      crew.close();
    }
  }
}
