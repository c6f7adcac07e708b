package io.jccl.cli.perf;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.Communicator;
import java.util.Optional;
import org.junit.jupiter.api.Test;

class SettlingTest {
  @Test
  void touchesOnlyTheFirstOfTheTimedWindows() {
    Options options = Trial.parse("all_reduce -b 64 -e 4K");
    Type type = options.types().getFirst();
    try (Communicator comm = Communicator.initAll(1).getFirst();
        Lane lane = new Lane(comm, Optional.empty(), false);
        Memory memory = Memory.allocate(options, type, BufferKind.PLAIN, comm)) {
      Series series = options.series(type, 1).getFirst();
      Sweep sweep = new Sweep(options, lane, memory, series, new Rounding(1));
      memory.send().segment().fill((byte) 1);
      memory.recv().segment().fill((byte) 0);

      Settling.await(lane, sweep.loop(64, false), 100);

      assertThat(memory.recv().slice(0, 16).segment().toArray(JAVA_FLOAT)).doesNotContain(0f);
      assertThat(memory.recv().slice(16, 1008).segment().toArray(JAVA_FLOAT)).containsOnly(0f);
    }
  }
}
