package io.jccl.cli.perf;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.Communicator;
import java.util.Optional;
import org.junit.jupiter.api.Test;

class CoreSettlingTest {
  @Test
  void touchesOnlyTheFirstOfTheTimedWindows() {
    PerfOptions options = InProcessRun.parse("all_reduce -b 64 -e 4K");
    PerfType type = options.types().getFirst();
    try (Communicator comm = Communicator.initAll(1).getFirst();
        CallLauncher launcher = new CallLauncher(comm, Optional.empty(), false);
        TestBuffers buffers = TestBuffers.allocate(options, type, BufferKind.PLAIN, comm)) {
      SweepConfig config = options.sweepConfigs(type, 1).getFirst();
      SizeSweep sweep =
          new SizeSweep(options, launcher, buffers, config, new CompressionRounding(1));
      buffers.send().segment().fill((byte) 1);
      buffers.recv().segment().fill((byte) 0);

      CoreSettling.await(launcher, sweep.loop(64, false), 100);

      assertThat(buffers.recv().slice(0, 16).segment().toArray(JAVA_FLOAT)).doesNotContain(0f);
      assertThat(buffers.recv().slice(16, 1008).segment().toArray(JAVA_FLOAT)).containsOnly(0f);
    }
  }
}
