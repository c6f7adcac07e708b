package io.jccl.launch;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import io.jccl.JcclException;
import io.jccl.settings.Settings;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class JobSecretTest {
  @TempDir Path home;

  @Test
  void ranksThatRaceMakeOnePrivateFile() throws Exception {
    CyclicBarrier start = new CyclicBarrier(16);
    Callable<byte[]> rank =
        () -> {
          start.await();
          return secret(Map.of());
        };
    List<Future<byte[]>> secrets;
    try (ExecutorService threads = Executors.newFixedThreadPool(16)) {
      secrets = threads.invokeAll(Collections.nCopies(16, rank));
    }
    for (Future<byte[]> each : secrets) {
      assertThat(each.get()).hasSize(32).isEqualTo(secret(Map.of()));
    }
    assertThat(home.toFile().list()).containsExactly(".jccl-secret");
    assertThat(PosixFilePermissions.toString(Files.getPosixFilePermissions(file())))
        .isEqualTo("rw-------");
  }

  @ParameterizedTest
  @ValueSource(strings = {"hush", "hush\n", "\uFEFF\r\n hush \r\n\r\n"})
  void fileGivesTheSameSecretAsTheSetting(String text) throws IOException {
    write(text, "r--------");
    assertThat(secret(Map.of()))
        .isEqualTo(secret(Map.of("JCCL_SECRET", "hush")))
        .isNotEqualTo(secret(Map.of("JCCL_SECRET", "other")));
  }

  @ParameterizedTest
  @ValueSource(strings = {"rw-r-----", "rw----r--", "rw--w----"})
  void aFileThatOthersCanReachIsRefusedWithTheFix(String mode) throws IOException {
    write("hush", mode);
    assertThatExceptionOfType(JcclException.class)
        .isThrownBy(() -> secret(Map.of()))
        .withMessageContainingAll(mode, "chmod 600 " + file());
    assertThat(file()).hasContent("hush");
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 5000})
  void anEmptyOrLongFileIsRefused(int length) throws IOException {
    write("x".repeat(length) + "\n", "rw-------");
    assertThatExceptionOfType(JcclException.class)
        .isThrownBy(() -> secret(Map.of()))
        .withMessageContaining(file() + " is not a secret of 1 to 4096 bytes");
  }

  private void write(String text, String mode) throws IOException {
    Files.writeString(file(), text);
    Files.setPosixFilePermissions(file(), PosixFilePermissions.fromString(mode));
  }

  private Path file() {
    return home.resolve(".jccl-secret");
  }

  private byte[] secret(Map<String, String> settings) {
    return JobSecret.bytes(Settings.unchecked(Map.of("HOME", home.toString()), settings))
        .orElseThrow();
  }
}
