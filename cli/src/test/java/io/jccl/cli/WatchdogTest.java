package io.jccl.cli;

import static org.assertj.core.api.Assertions.assertThat;

import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;

/** Tests that the watchdog kills a job whose launcher gets {@code kill -9}. */
@EnabledOnOs(OS.LINUX)
class WatchdogTest {
  @Test
  void killsAnOrphanThatHasClearedItsEnvironment() throws Exception {
    String script = "echo $(env -i setsid sh -c 'sleep 100 >/dev/null & echo $!'); sleep 100";
    Process launcher = Jccl.command("run", "-n", "1", "sh", "-c", script).start();
    long pid = Long.parseLong(launcher.inputReader().readLine());
    ProcessHandle orphan = ProcessHandle.of(pid).orElseThrow();
    Path program = Path.of("/proc/" + pid + "/exe"); // A zombie has no such link.
    try {
      launcher.destroyForcibly().waitFor();
      for (int attempt = 0; attempt < 3000 && Files.exists(program); attempt++) {
        Thread.sleep(10);
      }
      assertThat(Files.exists(program)).as("the orphan runs").isFalse();
    } finally {
      orphan.destroyForcibly();
    }
  }
}
