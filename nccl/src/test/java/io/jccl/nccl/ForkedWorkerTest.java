package io.jccl.nccl;

import static org.assertj.core.api.Assertions.assertThat;

import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** A child that a rank has forked must not keep the rank's TCP connections open. */
class ForkedWorkerTest {
  @Test
  void rankOnAnotherMachineSeesTheDeathWhileTheChildLives(@TempDir Path folder) throws Exception {
    String program = folder.resolve("forked_worker").toString();
    Programs.succeed(
        Programs.command(
            "cc",
            "-Iinclude",
            Programs.ROOT + "/nccl/src/test/resources/io/jccl/nccl/forked_worker.c",
            "-L.",
            "-lnccl",
            "-o",
            program));
    assertThat(Programs.succeed(Programs.linked(program))).contains("rank 1 (pid ", "died");
  }
}
