package io.jccl.chaos;

import java.io.IOException;
import java.nio.file.Path;
import java.util.List;

/** Where runs take place. */
interface Site extends AutoCloseable {
  Crew crewOf(int machine);

  /** From now on, drops all packets to and from a machine without a word, or stops doing so. */
  void setCutOff(int machine, boolean cutOff) throws IOException, InterruptedException;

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
    public void setCutOff(int machine, boolean cutOff) {
      throw new UnsupportedOperationException("a partition needs network namespaces");
    }

    @Override
    public void close() {
      crew.close();
    }
  }
}
